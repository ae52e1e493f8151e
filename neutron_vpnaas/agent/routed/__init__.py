"""Route-based connections: their devices and routes, and BGP."""
