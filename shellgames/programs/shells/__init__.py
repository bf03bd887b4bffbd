"""The shells themselves, and the programs that have a builtin of the same name."""
