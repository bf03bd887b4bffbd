"""Editing a line as readline does: keys in, echo and a line out. It does no I/O of its own."""
