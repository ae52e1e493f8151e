-- neutron-vpnaas 24.0.2 and 25.0.1, dumped from MariaDB.
-- Only the tables that differ from the file before this one.
CREATE TABLE `routervpnagentbindings` (
  `router_id` varchar(36) NOT NULL,
  `vpn_agent_id` varchar(36) NOT NULL,
  PRIMARY KEY (`router_id`,`vpn_agent_id`),
  UNIQUE KEY `router_id` (`router_id`),
  CONSTRAINT `routervpnagentbindings_ibfk_1` FOREIGN KEY (`router_id`) REFERENCES `routers` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB;
CREATE TABLE `vpn_ext_gws` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `router_id` varchar(36) NOT NULL,
  `status` varchar(16) NOT NULL,
  `gw_port_id` varchar(36) DEFAULT NULL,
  `transit_port_id` varchar(36) DEFAULT NULL,
  `transit_network_id` varchar(36) DEFAULT NULL,
  `transit_subnet_id` varchar(36) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `router_id` (`router_id`),
  KEY `gw_port_id` (`gw_port_id`),
  KEY `transit_port_id` (`transit_port_id`),
  KEY `transit_network_id` (`transit_network_id`),
  KEY `transit_subnet_id` (`transit_subnet_id`),
  KEY `ix_vpn_ext_gws_project_id` (`project_id`),
  CONSTRAINT `vpn_ext_gws_ibfk_1` FOREIGN KEY (`router_id`) REFERENCES `routers` (`id`),
  CONSTRAINT `vpn_ext_gws_ibfk_2` FOREIGN KEY (`gw_port_id`) REFERENCES `ports` (`id`) ON DELETE SET NULL,
  CONSTRAINT `vpn_ext_gws_ibfk_3` FOREIGN KEY (`transit_port_id`) REFERENCES `ports` (`id`) ON DELETE SET NULL,
  CONSTRAINT `vpn_ext_gws_ibfk_4` FOREIGN KEY (`transit_network_id`) REFERENCES `networks` (`id`) ON DELETE SET NULL,
  CONSTRAINT `vpn_ext_gws_ibfk_5` FOREIGN KEY (`transit_subnet_id`) REFERENCES `subnets` (`id`) ON DELETE SET NULL
) ENGINE=InnoDB;
