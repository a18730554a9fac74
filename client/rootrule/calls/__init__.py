"""The calls of the blocking client, by the service that answers them."""
