"""The terminal modes that a client asks for with its terminal (RFC 4254, section 8)."""

from collections.abc import Mapping

import asyncssh

_USUAL_KEYS = {
    asyncssh.PTY_VINTR: 0x03,
    asyncssh.PTY_VQUIT: 0x1C,
    asyncssh.PTY_VSUSP: 0x1A,
    asyncssh.PTY_VERASE: 0x7F,
    asyncssh.PTY_VKILL: 0x15,
    asyncssh.PTY_WERASE: 0x17,
    asyncssh.PTY_VEOF: 0x04,
}


class Modes:
    """A mode that the client leaves out is on, as in a new terminal."""

    def __init__(self, asked: Mapping[int, int]) -> None:
        self.echo = bool(asked.get(asyncssh.PTY_ECHO, 1))
        self.signals = bool(asked.get(asyncssh.PTY_ISIG, 1))
        self.adds_returns = all(asked.get(m, 1) for m in (asyncssh.PTY_OPOST, asyncssh.PTY_ONLCR))
        # The rest of the gateway knows the usual keys only, so the client's own become those.
        own = {asked[m]: key for m, key in _USUAL_KEYS.items() if 0 < asked.get(m, 0) < 0x80}
        self.keys = bytes.maketrans(bytes(own), bytes(own.values()))
