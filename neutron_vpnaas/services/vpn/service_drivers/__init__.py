"""Class paths for the service_provider option."""
