"""A gateway's connections by source, and which of them goes when the table is full."""

from shellgames.shares import Holdings
from ssh_gateway.connection import Connection


class _BySource:
    def __init__(self) -> None:
        self.counts = Holdings()
        self.connections: dict[str, dict[Connection, None]] = {}  # the oldest first

    def add(self, connection: Connection) -> None:
        self.connections.setdefault(connection.view.source, {})[connection] = None
        self.counts.add(connection.view.source, 1)

    def discard(self, connection: Connection) -> None:
        source = connection.view.source
        if connection in self.connections.get(source, ()):
            del self.connections[source][connection]
            self.counts.add(source, -1)
            if not self.connections[source]:
                del self.connections[source]

    def oldest_of(self, source: str) -> Connection:
        return next(iter(self.connections[source]))


class ConnectionTable:
    def __init__(self) -> None:
        self._all = _BySource()
        self._before_login = _BySource()

    @property
    def count(self) -> int:
        return self._all.counts.total

    @property
    def before_login(self) -> int:
        return self._before_login.counts.total

    def count_of(self, source: str) -> int:
        return self._all.counts.of(source)

    def add(self, connection: Connection) -> None:
        self._all.add(connection)
        self._before_login.add(connection)

    def logged_in(self, connection: Connection) -> None:
        self._before_login.discard(connection)

    def remove(self, connection: Connection) -> None:
        self._all.discard(connection)
        self._before_login.discard(connection)

    def yielder_to(self, source: str) -> Connection | None:
        """The largest holder pays, if it can with a connection that has not logged in.

        Where nobody holds more than the newcomer, only such a connection goes.
        """
        waiting = self._before_login
        if payer := self._all.counts.yielder_to(source):
            return (waiting if waiting.counts.of(payer) else self._all).oldest_of(payer)
        payer = source if waiting.counts.of(source) else waiting.counts.largest()
        return waiting.oldest_of(payer) if payer else None
