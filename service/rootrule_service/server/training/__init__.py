"""The training role: its jobs, and the store's calls."""
