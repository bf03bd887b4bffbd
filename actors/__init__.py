"""Thin Ray wrappers around the core."""
