"""Indicators and techniques in the formats that other tools read.

Each writer streams, since a farm's indicators need not fit in memory. STIX ids follow from the
values, so that a receiver takes a second export as an update.
"""

import csv
import ipaddress
import json
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TextIO

from shellgames.analysis.indicators import Indicator
from shellgames.analysis.inert import cell
from shellgames.analysis.techniques import Rule
from shellgames.analysis.times import iso_time
from shellgames.posix.controls import visible

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "shellgames.invalid")
_DOMAIN = re.compile(
    r"(?=.{4,253}$)(?:[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z][a-z0-9-]{1,62}"
)
_NAMES = {
    "source_ip": "Connected to an SSH honeypot",
    "hassh": "Fingerprint of an SSH client",
    "ssh_key": "SSH public key of an intruder",
    "url": "URL that an intruder named",
    "host": "Host that an intruder named",
    "pool": "Mining pool",
    "wallet": "Account at a mining pool",
    "sha256": "File that an intruder brought",
    "sha256_written": "File that an intruder wrote",
}


def _row(each: Indicator) -> dict[str, Any]:
    times = {"first_seen": iso_time(each.first_seen), "last_seen": iso_time(each.last_seen)}
    return each._asdict() | times


def write_csv(indicators: Iterable[Indicator], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(Indicator._fields)
    writer.writerows([cell(str(value)) for value in _row(each).values()] for each in indicators)


def write_json(indicators: Iterable[Indicator], out: TextIO) -> None:
    _write_array("", map(_row, indicators), "", out)


def write_block_list(indicators: Iterable[Indicator], out: TextIO) -> None:
    """Write one value a line, and only what is well formed, since a firewall will read it."""
    written = set()
    for each in indicators:
        value = visible(each.value)
        is_usable = _place(each) if each.type in ("source_ip", "host") else value == each.value
        if is_usable and (each.type == "ssh_key" or " " not in value) and value not in written:
            if each.type in ("source_ip", "host"):  # the only types that overlap
                written.add(value)
            out.write(f"{value}\n")


def write_stix(indicators: Iterable[Indicator], out: TextIO) -> None:
    opening = f'{{"type": "bundle", "id": "bundle--{uuid.uuid4()}", "objects": '
    _write_array(opening, _stix_objects(indicators), "}", out)


def _stix_objects(indicators: Iterable[Indicator]) -> Iterator[dict[str, Any]]:
    def stix(kind: str, key: str, first: float, last: float) -> dict[str, Any]:
        # STIX asks for version 4, though only a digest keeps an id stable.
        name = uuid.UUID(bytes=uuid.uuid5(_NAMESPACE, key).bytes, version=4)
        times = {"created": _stix_time(first), "modified": _stix_time(last)}
        return {"type": kind, "spec_version": "2.1", "id": f"{kind}--{name}", **times}

    farm = stix("identity", "farm", 0, 0) | {"name": "ShellGames", "identity_class": "system"}
    yield farm
    for each in indicators:
        if not (path := _stix_path(each)):
            continue
        value = visible(each.value).replace("\\", "\\\\").replace("'", "\\'")
        yield stix("indicator", ascii(each[:2]), each.first_seen, each.last_seen) | {
            "created_by_ref": farm["id"],
            "name": _NAMES[each.type],
            "description": f"Connections that showed it: {each.sessions}.",
            "indicator_types": ["malicious-activity"],
            "labels": [each.type],
            "pattern_type": "stix",
            "pattern": f"[{path} = '{value}']",
            "valid_from": _stix_time(each.first_seen),
        }


def _stix_time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


def _stix_path(each: Indicator) -> str | None:
    if each.type in ("source_ip", "host"):
        return (place := _place(each)) and f"{place}:value"
    if each.type.startswith("sha256"):
        return "file:hashes.'SHA-256'" if re.fullmatch("[0-9a-f]{64}", each.value) else None
    paths = {
        "wallet": "user-account:account_login",
        "ssh_key": "user-account:credential",
        "hassh": "software:swid",
    }
    return paths.get(each.type, "url:value")


def _place(each: Indicator) -> str | None:
    """Say what a host's value is, in STIX's words. None is neither an address nor a name."""
    try:
        return None if "%" in each.value else f"ipv{ipaddress.ip_address(each.value).version}-addr"
    except ValueError:
        return "domain-name" if _DOMAIN.fullmatch(each.value) else None


def write_misp(indicators: Iterable[Indicator], out: TextIO) -> None:
    event = {
        "uuid": str(uuid.uuid4()),
        "info": "Indicators from a ShellGames SSH honeypot",
        "date": iso_time(now := time.time())[:10],
        "timestamp": str(int(now)),
        "threat_level_id": "3",
        "analysis": "0",
        "distribution": "0",  # your organisation only, until somebody has looked
        "published": False,
    }
    opening = f'{{"Event": {json.dumps(event)[:-1]}, "Attribute": '
    _write_array(opening, filter(None, map(_misp_attribute, indicators)), "}}", out)


def _misp_attribute(each: Indicator) -> dict[str, Any] | None:
    if not _stix_path(each):
        return None
    network, delivery = "Network activity", "Payload delivery"
    kind, category = {
        "source_ip": ("ip-src", network),
        "host": ("hostname" if _place(each) == "domain-name" else "ip-dst", network),
        "hassh": ("hassh-md5", network),
        "url": ("url", delivery),
        "pool": ("url", network),
        "sha256": ("sha256", delivery),
        "sha256_written": ("sha256", "Artifacts dropped"),
    }.get(each.type, ("text", "Other"))
    return {
        "uuid": str(uuid.uuid4()),  # MISP drops an attribute whose id an earlier event has
        "type": kind,
        "category": category,
        "value": visible(each.value),
        "to_ids": kind not in ("text", "hassh-md5"),
        "comment": _NAMES[each.type],
        "first_seen": iso_time(each.first_seen),
        "last_seen": iso_time(each.last_seen),
    }


def navigator_layer(counts: Mapping[str, int], rules: Mapping[str, Rule]) -> dict[str, Any]:
    """Return a layer for ATT&CK Navigator, in which a technique's score is its connections."""
    parents = {name.partition(".")[0] for name in counts if "." in name} - counts.keys()
    return {
        "name": "ShellGames",
        "versions": {"attack": "17", "navigator": "5.1.0", "layer": "4.5"},
        "domain": "enterprise-attack",
        "description": "The techniques that visitors used, scored by connections",
        "techniques": [
            *(
                {
                    "techniqueID": name,
                    "score": count,
                    "comment": rules[name].name,
                    "showSubtechniques": True,
                }
                for name, count in sorted(counts.items())
            ),
            *({"techniqueID": name, "showSubtechniques": True} for name in sorted(parents)),
        ],
        "gradient": {
            "colors": ["#ffe766ff", "#ff6666ff"],
            "minValue": 0,
            "maxValue": max(counts.values(), default=1),
        },
    }


def _write_array(before: str, rows: Iterable[dict[str, Any]], after: str, out: TextIO) -> None:
    """Write one object a line."""
    out.write(f"{before}[")
    for index, row in enumerate(rows):
        out.write(f"{',' if index else ''}\n{json.dumps(row)}")
    out.write(f"\n]{after}\n")


WRITERS: dict[str, Callable[[Iterable[Indicator], TextIO], None]] = {
    "csv": write_csv,
    "json": write_json,
    "stix": write_stix,
    "misp": write_misp,
    "blocklist": write_block_list,
}
