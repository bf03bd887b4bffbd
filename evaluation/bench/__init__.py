"""Measuring what any SSH server on loopback costs: `shellgames bench`."""
