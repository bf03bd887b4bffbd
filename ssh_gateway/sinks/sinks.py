"""All that leaves a gateway for the operator's servers."""

import asyncio
from typing import Self

from shellgames.events import ids_matching
from shellgames.log_format import Record
from ssh_gateway.records.event_log import EventLog, source_in, to_json
from ssh_gateway.sinks.alerts import Alerts
from ssh_gateway.sinks.delivery import DeliveryQueue
from ssh_gateway.sinks.settings import AlertSettings, SinkSettings
from ssh_gateway.sinks.syslog import syslog_destination, syslog_message
from ssh_gateway.sinks.web import WebDestination

ALERT_QUEUE_BYTES = 1 << 20


class Sinks:
    """Enter it before the gateway starts and leave it after the gateway has closed."""

    def __init__(self, log: EventLog, sinks: SinkSettings, alerts: AlertSettings) -> None:
        self._log, self._settings, self._alert_settings = log, sinks, alerts
        self._ids = ids_matching(sinks.events)
        self._queues: dict[str, DeliveryQueue] = {}

    async def __aenter__(self) -> Self:
        settings, room_bytes = self._settings, self._settings.queue_mb * (1 << 20)
        if settings.syslog:
            self._queues["syslog"] = DeliveryQueue(syslog_destination(settings.syslog), room_bytes)
        if settings.http:
            url = settings.http.get_secret_value()
            headers = {key: each.get_secret_value() for key, each in settings.http_headers.items()}
            server = WebDestination("sinks.http", url, headers, batched=True)
            self._queues["http"] = DeliveryQueue(server, room_bytes)
        if self._queues:
            self._log.subscribe(self._pass_on)
        if webhook := self._alert_settings.webhook:
            hook = WebDestination("alerts.webhook", webhook.get_secret_value(), {}, batched=False)
            queue = self._queues["webhook"] = DeliveryQueue(hook, ALERT_QUEUE_BYTES)
            alerts = Alerts(self._alert_settings, lambda body: queue.post(to_json(body).encode()))
            self._log.subscribe(alerts.observe)
        return self

    async def __aexit__(self, *failure: object) -> None:
        await asyncio.gather(*(queue.close() for queue in self._queues.values()))

    def stats(self) -> dict[str, dict[str, int]]:
        """Give the figures of each of `syslog`, `http` and `webhook` that is configured."""
        return {
            name: {
                "sent_total": queue.sent,
                "lost_total": queue.lost,
                "waiting_bytes": queue.waiting_bytes,
            }
            for name, queue in self._queues.items()
        }

    def _pass_on(self, record: Record) -> None:
        if record["eventid"] not in self._ids:
            return
        line, source = to_json(record), source_in(record)
        if http := self._queues.get("http"):
            http.post(line.encode(), source)
        if address := self._settings.syslog:
            message = syslog_message(record, line, local=address.startswith("/"))
            self._queues["syslog"].post(message, source)
