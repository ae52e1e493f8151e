"""Programs for developers: the demo, the test runner and their lab."""
