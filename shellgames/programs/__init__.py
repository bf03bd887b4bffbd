"""The exact route's programs. Every module below this package is imported by `registry`."""
