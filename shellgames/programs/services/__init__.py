"""Daemons as programs, and the tools that look after them."""
