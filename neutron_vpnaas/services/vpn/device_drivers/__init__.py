"""Class paths for the vpn_device_driver option."""
