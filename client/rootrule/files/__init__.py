"""Turns files and queries into tables."""
