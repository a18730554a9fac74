"""Class association rules."""
