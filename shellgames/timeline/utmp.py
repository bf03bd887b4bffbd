"""The binary records of wtmp, btmp, utmp and lastlog."""

import contextlib
import ipaddress
import struct
from collections.abc import Iterator
from typing import NamedTuple

from shellgames.memory.logins import PastLogin
from shellgames.posix.text import decode, encode
from shellgames.timeline import staff
from shellgames.timeline.timeline import Timeline

RUN_LEVEL, BOOT, LOGIN_PROMPT, USER, DEAD = 1, 2, 6, 7, 8
_RECORD = struct.Struct("<hxxi32s4s32s256s8xII16s20x")
_LAST_LOGIN = struct.Struct("<I32s256s")
_LARGEST_UID = 4000  # lastlog has a slot for each uid


class Utmp(NamedTuple):
    time: float
    kind: int
    pid: int
    terminal: str
    user: str = ""
    host: str = ""

    @property
    def label(self) -> str:
        return "~~" if self.terminal == "~" else self.terminal[-4:]

    def packed(self) -> bytes:
        address = b""
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(self.host).packed
        names = map(encode, (self.terminal, self.label, self.user, self.host))
        moment = divmod(round(self.time * 1e6), 1_000_000)
        return _RECORD.pack(self.kind, self.pid, *names, *moment, address)


def unpack(content: bytes) -> Iterator[Utmp]:
    whole = content[: len(content) - len(content) % _RECORD.size]
    for kind, pid, terminal, _, user, host, seconds, micro, _ in _RECORD.iter_unpack(whole):
        names = (decode(name.partition(b"\0")[0]) for name in (terminal, user, host))
        yield Utmp(seconds + micro / 1e6, kind, pid, *names)


def _entered(login: PastLogin) -> Utmp:
    return Utmp(login.started, USER, login.pid, login.terminal, login.user, login.source)


def _booted(timeline: Timeline, booted: float) -> Iterator[Utmp]:
    release = timeline.machine.kernel.release
    yield Utmp(booted, BOOT, 0, "~", "reboot", release)
    yield Utmp(booted + 5.6, RUN_LEVEL, ord("5"), "~", "runlevel", release)


def history(timeline: Timeline) -> list[Utmp]:
    records = []
    for booted in timeline.machine.boots:
        release = timeline.machine.kernel.release
        records += [Utmp(booted - 1, RUN_LEVEL, 0, "~", "shutdown", release)]
        records += _booted(timeline, booted)
    for login in timeline.logins():
        records.append(_entered(login))
        records += [Utmp(login.ended, DEAD, login.pid, login.terminal)] * bool(login.ended)
    return sorted(records)


def present(timeline: Timeline) -> list[Utmp]:
    machine = timeline.machine
    here = (_entered(each) for each in machine.visits if each.terminal and not each.ended)
    return [*_booted(timeline, machine.boot_time), *here]


def failures(timeline: Timeline) -> list[Utmp]:
    return [
        Utmp(each.started - staff.RETRY_S, LOGIN_PROMPT, each.pid, "ssh:notty", *each[:2])
        for each in timeline.staff_logins()
        if staff.mistyped(timeline.machine, each)
    ]


def last_logins(timeline: Timeline) -> tuple[bytes, float]:
    """Return lastlog's content, and when it last changed."""
    accounts, logins = timeline.machine.persona.accounts, timeline.logins()
    latest = {accounts[each.user].uid: each for each in logins if each.user in accounts}
    largest = max(each.uid for each in accounts.values() if each.uid <= _LARGEST_UID)
    slots = [bytes(_LAST_LOGIN.size)] * (largest + 1)
    for uid, login in latest.items():
        if uid <= largest:
            names = encode(login.terminal), encode(login.source)
            slots[uid] = _LAST_LOGIN.pack(int(login.started), *names)
    return b"".join(slots), logins[-1].started if logins else timeline.begins
