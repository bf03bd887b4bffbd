"""Visiting the operator's own decoy, to list what would give it away.

Most checks are shell lines that a visitor could type (`probes.toml`), so they judge what is shown
and not what was meant, and they work over SSH too. The rest need the persona's image.
"""
