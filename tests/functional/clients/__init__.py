"""OpenTofu, Heat and Horizon, used by plain members through Keystone."""
