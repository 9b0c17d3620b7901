"""The layers, one to a file, in plain NumPy."""
