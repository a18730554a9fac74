"""What the cells of a table mean, and their encoding into integer codes."""
