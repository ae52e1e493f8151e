"""Code that runs on the controller."""
