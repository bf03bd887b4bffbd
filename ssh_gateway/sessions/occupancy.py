"""The memory that sessions take, by source, and which of them is unloaded when it runs short.

A source may hold as much as one session at all of its limits, a network twice that, and everybody
`sessions.memory_mb`. Unloading takes a moment, since the changes must reach the store. Meanwhile
whoever is over a limit gets no further exchange, which stops its processes (see `kernel.account`).
"""

import asyncio
from typing import Protocol

from shellgames.session.exchange import Leave
from shellgames.shares import Holdings
from ssh_gateway.view import View

NETWORK_SOURCES = 2
LOADED_PER_SOURCE = 1024
WORTH_UNLOADING = 1 / 8  # of the source's largest session


class Occupant(Protocol):
    view: View
    last_heard: float

    def leave(self, how: Leave) -> None: ...


class Occupancy:
    def __init__(self, total_bytes: int, source_bytes: int) -> None:
        self.held = Holdings()
        self.unloaded = 0
        self._total_bytes, self._source_bytes = total_bytes, source_bytes
        self._staying = Holdings()  # without the sessions that were asked to leave
        self._footprints: dict[str, dict[Occupant, int]] = {}  # of those that stay, by source
        self._leaving: dict[Occupant, int] = {}
        self._changed = asyncio.Event()

    def note(self, session: Occupant, footprint: int) -> None:
        """Take a session's footprint, which is 0 once it is unloaded and saved."""
        source = session.view.source
        if session in self._leaving:
            self.held.add(source, footprint - self._leaving.pop(session))
            if footprint:
                self._leaving[session] = footprint
        else:
            self.held.add(source, footprint - self._set_staying(session, footprint))
            while payer := self._payer(source):
                self._unload(self._least_missed(self._footprints[payer]))
        self._changed.set()

    def is_leaving(self, session: Occupant) -> bool:
        return session in self._leaving

    async def wait_for_room(self, session: Occupant) -> None:
        while session not in self._leaving and self._must_wait(session.view.source):
            self._changed.clear()
            await self._changed.wait()

    def _must_wait(self, source: str) -> bool:
        held = self.held
        if held.of(source) > self._source_bytes:
            return True
        short = held.total > self._total_bytes or held.of_network(source) > self._network_bytes
        return short and held.of(source) > self._source_bytes * WORTH_UNLOADING

    @property
    def _network_bytes(self) -> int:
        return NETWORK_SOURCES * self._source_bytes

    def _payer(self, grown: str) -> str | None:
        staying, loaded = self._staying, len(self._footprints.get(grown, ()))
        if staying.of(grown) > self._source_bytes or loaded > LOADED_PER_SOURCE:
            return grown
        if staying.of_network(grown) > self._network_bytes:
            return staying.largest_beside(grown)
        return staying.largest() if staying.total > self._total_bytes else None

    def _least_missed(self, footprints: dict[Occupant, int]) -> Occupant:
        least = max(footprints.values()) * WORTH_UNLOADING * (len(footprints) <= LOADED_PER_SOURCE)
        worthwhile = (each for each, size in footprints.items() if size >= least)
        return min(worthwhile, key=lambda session: session.last_heard)

    def _unload(self, session: Occupant) -> None:
        self._leaving[session] = self._set_staying(session, 0)
        self.unloaded += 1
        session.leave(Leave.NOW)

    def _set_staying(self, session: Occupant, footprint: int) -> int:
        """Return the footprint that it had."""
        source = session.view.source
        footprints = self._footprints.setdefault(source, {})
        before = footprints.pop(session, 0)
        if footprint:
            footprints[session] = footprint
        elif not footprints:
            del self._footprints[source]
        self._staying.add(source, footprint - before)
        return before
