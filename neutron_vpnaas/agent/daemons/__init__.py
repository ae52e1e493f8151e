"""The IKE daemons."""
