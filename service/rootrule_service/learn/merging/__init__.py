"""Merging stored trees into one with options (MODT: Ma and Lin, 2005)."""
