"""The Prometheus exporter, which reads the Networking API."""
