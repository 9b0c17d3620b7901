"""From features to the loss, in plain NumPy."""
