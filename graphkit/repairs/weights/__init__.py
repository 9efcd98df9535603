"""Numbers in weights and constants that spoil a result."""
