"""iptables and its kin."""
