"""Leases Session actors for visitors, and stores what they change."""
