"""Once faults stop, tunnels and statuses come right by themselves."""
