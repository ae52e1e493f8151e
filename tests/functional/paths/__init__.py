"""Where packets end, by a model and by real captures."""
