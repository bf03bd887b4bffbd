"""Speculative execution: guess the next lines, and have their answers ready."""
