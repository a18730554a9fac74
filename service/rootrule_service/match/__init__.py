"""Which rules fire on a record, and the diagnosis that follows."""
