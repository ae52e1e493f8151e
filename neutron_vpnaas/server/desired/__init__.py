"""What agents fetch, and telling them to fetch it."""
