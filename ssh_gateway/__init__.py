"""The SSH front of a farm: listeners, logins, terminals, the store and the event log."""
