"""What each IKE daemon calls things and can run. Both sides use it."""
