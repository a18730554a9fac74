"""Runs the learners' counting on a Dask cluster. The learners themselves stay as they are."""

# These register how trees, screening and the miner count a partitioned table.
from rootrule_service.learn.cluster import counts, rules

__all__ = ["counts", "rules"]
