"""Vim 9.0, and its tiny build that Debian installs as `vi`."""
