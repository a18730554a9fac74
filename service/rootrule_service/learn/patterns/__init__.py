"""Mines patterns in related rows, which the learners then take as columns."""
