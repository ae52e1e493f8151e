"""The guest's part of `tools/bench throughput`, which uses the tests' beds."""
