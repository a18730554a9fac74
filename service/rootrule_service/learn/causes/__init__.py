"""Root causes in lot histories."""
