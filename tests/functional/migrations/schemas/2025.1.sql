-- neutron-vpnaas 26.0.0, 27.0.0 and 28.0.0, dumped from MariaDB.
-- Only the tables that differ from the file before this one.
DROP TABLE `ikepolicies`;
CREATE TABLE `ikepolicies` (
  `project_id` varchar(255) DEFAULT NULL,
  `id` varchar(36) NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `auth_algorithm` enum('sha1','sha256','sha384','sha512','aes-xcbc','aes-cmac') NOT NULL,
  `encryption_algorithm` enum('3des','aes-128','aes-192','aes-256','aes-128-ctr','aes-192-ctr','aes-256-ctr','aes-128-ccm-8','aes-192-ccm-8','aes-256-ccm-8','aes-128-ccm-12','aes-192-ccm-12','aes-256-ccm-12','aes-128-ccm-16','aes-192-ccm-16','aes-256-ccm-16','aes-128-gcm-8','aes-192-gcm-8','aes-256-gcm-8','aes-128-gcm-12','aes-192-gcm-12','aes-256-gcm-12','aes-128-gcm-16','aes-192-gcm-16','aes-256-gcm-16') NOT NULL,
  `phase1_negotiation_mode` enum('main','aggressive') NOT NULL,
  `lifetime_units` enum('seconds','kilobytes') NOT NULL,
  `lifetime_value` int(11) NOT NULL,
  `ike_version` enum('v1','v2') NOT NULL,
  `pfs` enum('group2','group5','group14','group15','group16','group17','group18','group19','group20','group21','group22','group23','group24','group25','group26','group27','group28','group29','group30','group31') NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ix_ikepolicies_project_id` (`project_id`)
) ENGINE=InnoDB;
DROP TABLE `ipsecpolicies`;
CREATE TABLE `ipsecpolicies` (
  `project_id` varchar(255) DEFAULT NULL,
  `id` varchar(36) NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `transform_protocol` enum('esp','ah','ah-esp') NOT NULL,
  `auth_algorithm` enum('sha1','sha256','sha384','sha512','aes-xcbc','aes-cmac') NOT NULL,
  `encryption_algorithm` enum('3des','aes-128','aes-192','aes-256','aes-128-ctr','aes-192-ctr','aes-256-ctr','aes-128-ccm-8','aes-192-ccm-8','aes-256-ccm-8','aes-128-ccm-12','aes-192-ccm-12','aes-256-ccm-12','aes-128-ccm-16','aes-192-ccm-16','aes-256-ccm-16','aes-128-gcm-8','aes-192-gcm-8','aes-256-gcm-8','aes-128-gcm-12','aes-192-gcm-12','aes-256-gcm-12','aes-128-gcm-16','aes-192-gcm-16','aes-256-gcm-16') NOT NULL,
  `encapsulation_mode` enum('tunnel','transport') NOT NULL,
  `lifetime_units` enum('seconds','kilobytes') NOT NULL,
  `lifetime_value` int(11) NOT NULL,
  `pfs` enum('group2','group5','group14','group15','group16','group17','group18','group19','group20','group21','group22','group23','group24','group25','group26','group27','group28','group29','group30','group31') NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ix_ipsecpolicies_project_id` (`project_id`)
) ENGINE=InnoDB;
