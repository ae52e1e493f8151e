"""Commands for python-openstackclient."""
