"""All that leaves a gateway for the operator's servers."""

import asyncio
from typing import NamedTuple, Self

from shellgames.events import ids_matching
from shellgames.log_format import Record
from ssh_gateway.records.event_log import EventLog, source_in
from ssh_gateway.sinks.alerts import Alerts
from ssh_gateway.sinks.delivery import DeliveryQueue
from ssh_gateway.sinks.presets import Encode, preset_for
from ssh_gateway.sinks.settings import AlertSettings, Sink, SinkSettings, listed_sinks

ALERT_QUEUE_BYTES = 1 << 20


class _Running(NamedTuple):
    sink: Sink
    ids: frozenset[str]  # none, if it takes alerts
    queue: DeliveryQueue
    encode: Encode


class Sinks:
    """Enter it before the gateway starts and leave it after the gateway has closed."""

    def __init__(self, log: EventLog, sinks: SinkSettings, alerts: AlertSettings) -> None:
        self._log, self._settings = log, (sinks, alerts)
        self._running: dict[str, _Running] = {}
        self._alerts: Alerts | None = None

    async def __aenter__(self) -> Self:
        await self.configure(*self._settings)
        self._log.subscribe(self._pass_on)
        return self

    async def __aexit__(self, *failure: object) -> None:
        await asyncio.gather(*(each.queue.close() for each in self._running.values()))

    async def configure(self, sinks: SinkSettings, alerts: AlertSettings) -> None:
        """A sink whose settings are the same keeps its queue."""
        old, self._running = self._running, {}
        same_room = sinks.queue_mb == self._settings[0].queue_mb
        for name, (key, sink) in listed_sinks(sinks, alerts).items():
            if name in old and old[name].sink == sink and same_room:
                self._running[name] = old.pop(name)
                continue
            destination, encode = preset_for(sink, key)
            room = ALERT_QUEUE_BYTES if sink.takes_alerts else sinks.queue_mb * (1 << 20)
            ids = ids_matching(() if sink.takes_alerts else sink.events or ())
            self._running[name] = _Running(sink, ids, DeliveryQueue(destination, room), encode)
        if not any(each.sink.takes_alerts for each in self._running.values()):
            self._alerts = None
        elif not self._alerts or alerts != self._settings[1]:
            self._alerts = Alerts(alerts, self._send_alert)
        self._settings = sinks, alerts
        await asyncio.gather(*(each.queue.close() for each in old.values()))

    def stats(self) -> dict[str, dict[str, int]]:
        return {
            name: {
                "sent_total": each.queue.sent,
                "lost_total": each.queue.lost,
                "waiting_bytes": each.queue.waiting_bytes,
            }
            for name, each in self._running.items()
        }

    def _pass_on(self, record: Record) -> None:
        for each in self._running.values():
            if record["eventid"] in each.ids:
                each.queue.post(each.encode(record), source_in(record))
        if self._alerts:
            self._alerts.observe(record)

    def _send_alert(self, alert: Record) -> None:
        for each in self._running.values():
            if each.sink.takes_alerts:
                each.queue.post(each.encode(alert))
