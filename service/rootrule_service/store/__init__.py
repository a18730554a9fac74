"""Versions, aliases and their history, in a database."""
