"""The commands that make a whole connection, and remove it again."""
