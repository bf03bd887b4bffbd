"""The shell's builtin commands. Every module of this package is imported by `registry`."""
