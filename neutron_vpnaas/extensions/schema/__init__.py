"""The fields that the API takes, and how each is read."""
