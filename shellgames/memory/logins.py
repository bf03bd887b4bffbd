"""A login, as wtmp and auth.log know it."""

from typing import NamedTuple


class PastLogin(NamedTuple):
    user: str
    source: str
    terminal: str  # empty for a command or a file transfer, which wtmp leaves out
    started: float
    ended: float  # 0 while it lasts
    pid: int = 0  # of its sshd
    port: int = 0  # the client's
    number: int = 0  # of its session, for logind
