"""Code that runs inside nodes."""
