"""Frequent itemsets, and rules with any consequent."""
