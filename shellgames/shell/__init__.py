"""Bash 5.2 and dash, interpreted over a session's memory."""

from shellgames.shell.shell import Shell

__all__ = ["Shell"]
