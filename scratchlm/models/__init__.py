"""Models built from layers, one family to a file."""
