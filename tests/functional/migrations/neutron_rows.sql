-- What the VPN rows refer to: a router with a dual-stack gateway, and one with none.
INSERT INTO standardattributes (id, resource_type) VALUES
  (101, 'networks'), (102, 'subnets'), (103, 'ports'), (104, 'routers'), (105, 'routers');
INSERT INTO networks (id, standard_attr_id) VALUES ('network', 101);
INSERT INTO subnets (id, network_id, ip_version, cidr, standard_attr_id)
  VALUES ('subnet', 'network', 4, '10.1.0.0/24', 102);
INSERT INTO ports (id, network_id, mac_address, admin_state_up, status,
                   device_id, device_owner, standard_attr_id)
  VALUES ('port', 'network', 'fa:16:3e:00:00:01', 1, 'ACTIVE',
          'router', 'network:router_gateway', 103);
INSERT INTO ipallocations (port_id, ip_address, subnet_id, network_id) VALUES
  ('port', '203.0.113.7', 'subnet', 'network'),
  ('port', '2001:db8::7', 'subnet', 'network');
INSERT INTO routers (id, gw_port_id, standard_attr_id)
  VALUES ('router', 'port', 104), ('router-without-gateway', NULL, 105);
INSERT INTO flavors (id) VALUES ('flavor');
