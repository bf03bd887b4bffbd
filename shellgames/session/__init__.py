"""A session: one visitor's stay on one decoy host, and the messages that drive it."""
