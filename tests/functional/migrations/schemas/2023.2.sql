-- neutron-vpnaas 23.0.0, dumped from MariaDB.
-- Only the tables that differ from the file before this one.
DROP TABLE `ikepolicies`;
CREATE TABLE `ikepolicies` (
  `project_id` varchar(255) DEFAULT NULL,
  `id` varchar(36) NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `auth_algorithm` enum('sha1','sha256','sha384','sha512') NOT NULL,
  `encryption_algorithm` enum('3des','aes-128','aes-256','aes-192') NOT NULL,
  `phase1_negotiation_mode` enum('main','aggressive') NOT NULL,
  `lifetime_units` enum('seconds','kilobytes') NOT NULL,
  `lifetime_value` int(11) NOT NULL,
  `ike_version` enum('v1','v2') NOT NULL,
  `pfs` enum('group2','group5','group14') NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ix_ikepolicies_project_id` (`project_id`)
) ENGINE=InnoDB;
DROP TABLE `ipsec_site_connections`;
CREATE TABLE `ipsec_site_connections` (
  `project_id` varchar(255) DEFAULT NULL,
  `id` varchar(36) NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `peer_address` varchar(255) NOT NULL,
  `peer_id` varchar(255) NOT NULL,
  `route_mode` varchar(8) NOT NULL,
  `mtu` int(11) NOT NULL,
  `initiator` enum('bi-directional','response-only') NOT NULL,
  `auth_mode` varchar(16) NOT NULL,
  `psk` varchar(255) NOT NULL,
  `dpd_action` enum('hold','clear','restart','disabled','restart-by-peer') NOT NULL,
  `dpd_interval` int(11) NOT NULL,
  `dpd_timeout` int(11) NOT NULL,
  `status` varchar(16) NOT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `vpnservice_id` varchar(36) NOT NULL,
  `ipsecpolicy_id` varchar(36) NOT NULL,
  `ikepolicy_id` varchar(36) NOT NULL,
  `local_ep_group_id` varchar(36) DEFAULT NULL,
  `peer_ep_group_id` varchar(36) DEFAULT NULL,
  `local_id` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `vpnservice_id` (`vpnservice_id`),
  KEY `ipsecpolicy_id` (`ipsecpolicy_id`),
  KEY `ikepolicy_id` (`ikepolicy_id`),
  KEY `local_ep_group_id` (`local_ep_group_id`),
  KEY `peer_ep_group_id` (`peer_ep_group_id`),
  KEY `ix_ipsec_site_connections_project_id` (`project_id`),
  CONSTRAINT `ipsec_site_connections_ibfk_1` FOREIGN KEY (`vpnservice_id`) REFERENCES `vpnservices` (`id`),
  CONSTRAINT `ipsec_site_connections_ibfk_2` FOREIGN KEY (`ipsecpolicy_id`) REFERENCES `ipsecpolicies` (`id`),
  CONSTRAINT `ipsec_site_connections_ibfk_3` FOREIGN KEY (`ikepolicy_id`) REFERENCES `ikepolicies` (`id`),
  CONSTRAINT `ipsec_site_connections_ibfk_4` FOREIGN KEY (`local_ep_group_id`) REFERENCES `vpn_endpoint_groups` (`id`),
  CONSTRAINT `ipsec_site_connections_ibfk_5` FOREIGN KEY (`peer_ep_group_id`) REFERENCES `vpn_endpoint_groups` (`id`)
) ENGINE=InnoDB;
DROP TABLE `ipsecpolicies`;
CREATE TABLE `ipsecpolicies` (
  `project_id` varchar(255) DEFAULT NULL,
  `id` varchar(36) NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `transform_protocol` enum('esp','ah','ah-esp') NOT NULL,
  `auth_algorithm` enum('sha1','sha256','sha384','sha512') NOT NULL,
  `encryption_algorithm` enum('3des','aes-128','aes-256','aes-192') NOT NULL,
  `encapsulation_mode` enum('tunnel','transport') NOT NULL,
  `lifetime_units` enum('seconds','kilobytes') NOT NULL,
  `lifetime_value` int(11) NOT NULL,
  `pfs` enum('group2','group5','group14') NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ix_ipsecpolicies_project_id` (`project_id`)
) ENGINE=InnoDB;
CREATE TABLE `vpn_endpoint_groups` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `endpoint_type` enum('subnet','cidr','vlan','network','router') NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ix_vpn_endpoint_groups_project_id` (`project_id`)
) ENGINE=InnoDB;
CREATE TABLE `vpn_endpoints` (
  `endpoint` varchar(255) NOT NULL,
  `endpoint_group_id` varchar(36) NOT NULL,
  PRIMARY KEY (`endpoint`,`endpoint_group_id`),
  KEY `endpoint_group_id` (`endpoint_group_id`),
  CONSTRAINT `vpn_endpoints_ibfk_1` FOREIGN KEY (`endpoint_group_id`) REFERENCES `vpn_endpoint_groups` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB;
DROP TABLE `vpnservices`;
CREATE TABLE `vpnservices` (
  `project_id` varchar(255) DEFAULT NULL,
  `id` varchar(36) NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `status` varchar(16) NOT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `subnet_id` varchar(36) DEFAULT NULL,
  `router_id` varchar(36) NOT NULL,
  `external_v4_ip` varchar(16) DEFAULT NULL,
  `external_v6_ip` varchar(64) DEFAULT NULL,
  `flavor_id` varchar(36) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `subnet_id` (`subnet_id`),
  KEY `router_id` (`router_id`),
  KEY `fk_vpnservices_flavors_id` (`flavor_id`),
  KEY `ix_vpnservices_project_id` (`project_id`),
  CONSTRAINT `fk_vpnservices_flavors_id` FOREIGN KEY (`flavor_id`) REFERENCES `flavors` (`id`),
  CONSTRAINT `vpnservices_ibfk_1` FOREIGN KEY (`subnet_id`) REFERENCES `subnets` (`id`),
  CONSTRAINT `vpnservices_ibfk_2` FOREIGN KEY (`router_id`) REFERENCES `routers` (`id`)
) ENGINE=InnoDB;
