"""Process 1 of a sandbox. It keeps the files, starts the programs and enforces the limits.

It runs on the sandbox's own Python, so it uses the standard library and relative imports only.
"""
