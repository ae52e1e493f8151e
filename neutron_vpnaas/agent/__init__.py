"""The agents: they make each router's tunnels match the database."""
