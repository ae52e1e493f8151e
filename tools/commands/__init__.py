"""What tools/demo and tools/test run."""
