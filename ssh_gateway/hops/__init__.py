"""Connections from one decoy to another. The gateway carries them, and opens no socket."""
