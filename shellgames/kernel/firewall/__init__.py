"""The packet filter: iptables' rules, and what they do to a new connection."""

from shellgames.kernel.firewall.tables import verdict

__all__ = ["verdict"]
