"""From what a pass saw to what the server hears."""
