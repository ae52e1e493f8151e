# Connects subnets of an existing router to an office.
terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

# The credentials come from the OS_* variables.
provider "openstack" {}

variable "router_id" { type = string }
variable "subnet_ids" { type = list(string) }
variable "peer_address" { type = string }
variable "peer_cidrs" { type = list(string) }
variable "cipher" { default = "aes-256" }
variable "lifetime" { default = 3600 }
variable "dpd_interval" { default = 30 }

variable "psk" {
  type      = string
  sensitive = true
}

resource "openstack_vpnaas_ike_policy_v2" "office" {
  name                 = "office"
  ike_version          = "v2"
  encryption_algorithm = var.cipher
  auth_algorithm       = "sha256"
  pfs                  = "group14"
  lifetime {
    units = "seconds"
    value = var.lifetime
  }
}

resource "openstack_vpnaas_ipsec_policy_v2" "office" {
  name                 = "office"
  encryption_algorithm = var.cipher
  auth_algorithm       = "sha256"
  pfs                  = "group14"
}

resource "openstack_vpnaas_service_v2" "office" {
  name           = "office"
  router_id      = var.router_id
  admin_state_up = true
}

# The provider changes a group by replacing it, so the new one must come first.
resource "openstack_vpnaas_endpoint_group_v2" "local" {
  name      = "office-local"
  type      = "subnet"
  endpoints = var.subnet_ids
  lifecycle { create_before_destroy = true }
}

resource "openstack_vpnaas_endpoint_group_v2" "peer" {
  name      = "office-peer"
  type      = "cidr"
  endpoints = var.peer_cidrs
  lifecycle { create_before_destroy = true }
}

resource "openstack_vpnaas_site_connection_v2" "office" {
  name              = "office"
  vpnservice_id     = openstack_vpnaas_service_v2.office.id
  ikepolicy_id      = openstack_vpnaas_ike_policy_v2.office.id
  ipsecpolicy_id    = openstack_vpnaas_ipsec_policy_v2.office.id
  local_ep_group_id = openstack_vpnaas_endpoint_group_v2.local.id
  peer_ep_group_id  = openstack_vpnaas_endpoint_group_v2.peer.id
  peer_address      = var.peer_address
  peer_id           = var.peer_address
  psk               = var.psk
  admin_state_up    = true
  dpd {
    action   = "hold"
    interval = var.dpd_interval
    timeout  = 120
  }
}

# The far end connects to this address.
output "address" {
  value = openstack_vpnaas_service_v2.office.external_v4_ip
}
