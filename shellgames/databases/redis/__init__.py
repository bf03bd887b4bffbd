"""Redis 7.0: its keys, the commands on them, and its file format."""
