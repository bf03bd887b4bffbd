"""Time zones from the value of TZ. They come from the tzdata package, never from host files."""

import functools
import io
import re
import struct
from collections.abc import Mapping
from datetime import UTC, timedelta, timezone, tzinfo
from importlib import resources
from zoneinfo import ZoneInfo

_NAME = r"(?:[A-Za-z]{3,}|<[\w+-]+>)"
_OFFSET = r"[+-]?\d{1,2}(?::\d\d){0,2}"
_RULE = re.compile(rf"{_NAME}{_OFFSET}(?P<summer>{_NAME}(?:{_OFFSET})?)?(?P<days>,.*)?", re.ASCII)
_DEFAULT_SUMMER = ",M3.2.0,M11.1.0"
TZ_CHARACTERS = 128


def local_zone(environ: Mapping[str, str]) -> tzinfo:
    return zone_named(environ.get("TZ", "")[:TZ_CHARACTERS])


@functools.lru_cache(maxsize=64)
def zone_named(name: str) -> tzinfo:
    name = name.removeprefix(":").removeprefix("/usr/share/zoneinfo/")
    if not name:
        return UTC
    if name in _zone_names():
        with resources.files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as file:
            return ZoneInfo.from_file(file)
    if rule := _RULE.fullmatch(name):
        try:
            return _from_rule(
                name + (_DEFAULT_SUMMER if rule["summer"] and not rule["days"] else "")
            )
        except ValueError:
            pass
    letters = re.match(r"[A-Za-z]{3,}", name)
    return timezone(timedelta(0), letters[0] if letters else "")


@functools.cache
def _zone_names() -> frozenset[str]:
    return frozenset(resources.files("tzdata").joinpath("zones").read_text().split())


def _from_rule(rule: str) -> tzinfo:
    """A zone file with no transitions is governed by its last line, which is a POSIX rule."""
    block = b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 4) + bytes(6) + b"UTC\0"
    zone = ZoneInfo.from_file(io.BytesIO(block * 2 + f"\n{rule}\n".encode()))
    if re.search(r"[A-Za-z>][+-]?(2[4-9]|[3-9]\d)", rule.partition(",")[0]):
        raise ValueError("datetime cannot hold an offset of a day or more")
    return zone
