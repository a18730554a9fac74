"""The learners, and the estimates of how well they do."""
