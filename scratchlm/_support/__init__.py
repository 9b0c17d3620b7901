"""Plumbing that every package uses: settings, threads, safe writing, and Numba's configuration."""
