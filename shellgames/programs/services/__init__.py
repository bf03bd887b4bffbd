"""Fallbacks for the programs that the sandbox or the model answers where there is one."""
