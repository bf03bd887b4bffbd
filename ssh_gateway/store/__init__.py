"""The store: every visitor's view of every decoy host, kept across reconnects and restarts."""
