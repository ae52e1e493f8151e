heat_template_version: 2021-04-16
description: Connects a subnet of an existing router to an office.

parameters:
  router: {type: string}
  subnet: {type: string}
  peer_address: {type: string}
  peer_cidrs: {type: comma_delimited_list}
  psk: {type: string, hidden: true}
  cipher: {type: string, default: aes-256}
  dpd_interval: {type: number, default: 30}
  mtu: {type: number, default: 1500}
  initiator: {type: string, default: bi-directional}

resources:
  service:
    type: OS::Neutron::VPNService
    properties:
      router: {get_param: router}
      subnet: {get_param: subnet}
  ike:
    type: OS::Neutron::IKEPolicy
    properties:
      ike_version: v2
      encryption_algorithm: {get_param: cipher}
      auth_algorithm: sha256
      pfs: group14
  esp:
    type: OS::Neutron::IPsecPolicy
    properties:
      encryption_algorithm: {get_param: cipher}
      auth_algorithm: sha256
      pfs: group14
  connection:
    type: OS::Neutron::IPsecSiteConnection
    properties:
      name: office
      vpnservice_id: {get_resource: service}
      ikepolicy_id: {get_resource: ike}
      ipsecpolicy_id: {get_resource: esp}
      peer_address: {get_param: peer_address}
      peer_id: {get_param: peer_address}
      peer_cidrs: {get_param: peer_cidrs}
      psk: {get_param: psk}
      mtu: {get_param: mtu}
      initiator: {get_param: initiator}
      dpd: {actions: hold, interval: {get_param: dpd_interval}, timeout: 120}

outputs:
  address:
    description: The far end connects to this address.
    value: {get_attr: [service, show, external_v4_ip]}
