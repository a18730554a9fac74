"""The training, store and diagnosis services."""
