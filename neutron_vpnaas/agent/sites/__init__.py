"""The places where a router's IKE daemon can run."""
