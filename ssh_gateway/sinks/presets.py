"""What each kind of sink sends, and where: Splunk's HEC, the bulk API, Discord and plain JSON."""

import contextlib
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import aiohttp
from yarl import URL

from shellgames.analysis.times import parse_time
from shellgames.log_format import Record
from ssh_gateway.records.event_log import to_json
from ssh_gateway.sinks.delivery import Destination, Rejected, Undelivered
from ssh_gateway.sinks.settings import Sink
from ssh_gateway.sinks.syslog import syslog_destination, syslog_message
from ssh_gateway.sinks.web import WebDestination

DISCORD_CHARACTERS = 2000
SUPPRESS_EMBEDS = 4  # a flag of Discord's, which would otherwise fetch what looks like a link
_ALREADY_THERE = 409
_SPLUNK_BAD_EVENT = (5, 6, 12, 13, 15)  # the codes in its answer

Encode: TypeAlias = Callable[[Record], bytes]


class Preset(NamedTuple):
    destination: Destination
    encode: Encode  # of an event, or for `discord` and `webhook` of an alert


def preset_for(sink: Sink, key: str) -> Preset:
    """`key` names the sink in the operator's messages."""
    address = sink.url.get_secret_value()
    if sink.kind == "syslog":
        local = address.startswith("/")
        return Preset(
            syslog_destination(address),
            lambda record: syslog_message(record, to_json(record), local=local),
        )
    url = URL(address)
    headers = {name: each.get_secret_value() for name, each in sink.headers.items()}
    if sink.token:
        scheme = {"splunk": "Splunk", "elasticsearch": "ApiKey"}.get(sink.kind, "Bearer")
        headers["authorization"] = f"{scheme} {sink.token.get_secret_value()}"
    if sink.kind == "splunk":
        url = url if url.path.strip("/") else url.with_path("/services/collector/event")
        server = WebDestination(key, str(url), headers, batched=True, check=_check_splunk)
        return Preset(server, lambda record: _splunk_event(record, sink.index))
    if sink.kind in ("elasticsearch", "opensearch"):
        url = url if url.name == "_bulk" else url / (sink.index or "shellgames") / "_bulk"
        url = url.update_query(filter_path="items.*.status")
        server = WebDestination(key, str(url), headers, batched=True, check=_check_bulk)
        return Preset(server, _document)
    server = WebDestination(key, address, headers, batched=not sink.takes_alerts)
    return Preset(server, _discord_message if sink.kind == "discord" else _plain)


def _plain(record: Record) -> bytes:
    return to_json(record).encode()


def _splunk_event(record: Record, index: str | None) -> bytes:
    fields = {
        "time": parse_time(record["timestamp"]),
        "host": record["sensor"],
        "sourcetype": "shellgames",
    }
    return _plain(fields | ({"index": index} if index else {}) | {"event": record})


async def _check_splunk(response: aiohttp.ClientResponse) -> None:
    """The collector answers 400 to a fault in its settings too, and then no event is to blame."""
    if response.status == 400:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            reply: Any = await response.json(content_type=None)
            if (code := int(reply["code"])) not in _SPLUNK_BAD_EVENT:
                raise Undelivered(
                    f"its code {code}; check the token, its index, and that it needs no "
                    "indexer acknowledgement"
                )


def _document(record: Record) -> bytes:
    """Its id is a digest, so that a batch which is sent twice is stored once."""
    line = _plain({"@timestamp": record["timestamp"], **record})
    return _plain({"create": {"_id": hashlib.sha256(line).hexdigest()[:32]}}) + b"\n" + line


async def _check_bulk(response: aiohttp.ClientResponse) -> None:
    """The bulk API answers 200, and gives each document a status of its own."""
    if response.status >= 300:
        return
    try:
        reply: Any = await response.json(content_type=None)
        statuses = {int(item["create"]["status"]) for item in reply["items"]}
    except (ValueError, KeyError, TypeError):
        raise Undelivered("the answer is not that of the bulk API") from None
    if failed := {each for each in statuses if each >= 300} - {_ALREADY_THERE}:
        kind = Rejected if failed == {400} else Undelivered
        raise kind(f"a document got the status {max(failed)}")


def _discord_message(alert: Record) -> bytes:
    text = alert["text"][:DISCORD_CHARACTERS]
    return _plain({"content": text, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS})
