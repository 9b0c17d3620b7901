"""The built-in assignments. Each module ends with its list, `EXERCISES`."""
