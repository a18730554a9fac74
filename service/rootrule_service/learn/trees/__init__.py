"""Decision trees: one grower, and the ways to split and prune."""
