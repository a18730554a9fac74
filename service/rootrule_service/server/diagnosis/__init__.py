"""The diagnosis role."""
