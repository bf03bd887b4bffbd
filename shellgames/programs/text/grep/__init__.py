"""grep and its aliases."""
