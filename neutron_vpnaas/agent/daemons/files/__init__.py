"""What the daemons that read an ipsec.conf have in common."""
