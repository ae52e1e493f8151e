"""strongSwan's settings and log, which both of its interfaces share."""
