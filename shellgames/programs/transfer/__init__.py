"""The far end of a classic `scp`, which a client starts as a command."""
