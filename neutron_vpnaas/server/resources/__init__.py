"""The five API resources, and the path that every change takes."""
