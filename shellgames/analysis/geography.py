"""Countries and networks of addresses, from the operator's files in MaxMind's format."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from shellgames.errors import OperatorError

if TYPE_CHECKING:
    import maxminddb


class Origin(NamedTuple):
    country: str | None = None  # ISO 3166's two letters
    asn: int | None = None
    organization: str | None = None

    def __str__(self) -> str:
        return " ".join(
            filter(None, [self.country, f"AS{self.asn}" * bool(self.asn), self.organization])
        )


class Geography:
    """MaxMind and DB-IP have a file for each of the two; IPinfo has both in one, by other names."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self._readers = [_open(path) for path in paths]
        self.of = functools.lru_cache(4096)(self._look_up)

    def _look_up(self, address: str) -> Origin:
        record: dict[str, Any] = {}
        for reader in self._readers:
            with contextlib.suppress(ValueError, RuntimeError):  # no address, or a damaged file
                if isinstance(found := reader.get(address), dict):
                    record |= found
        country = (
            record.get("country_code") or record.get("country") or record.get("registered_country")
        )
        number = str(record.get("autonomous_system_number") or record.get("asn")).removeprefix("AS")
        return Origin(
            country.get("iso_code") if isinstance(country, dict) else country,
            int(number) if number.isdecimal() else None,
            record.get("autonomous_system_organization") or record.get("as_name"),
        )


def _open(path: Path) -> "maxminddb.Reader":
    import maxminddb

    try:
        return maxminddb.open_database(path)
    except OSError as error:
        raise OperatorError(f"cannot read {path}: {error.strerror}; check --geoip") from None
    except (maxminddb.InvalidDatabaseError, ValueError):
        raise OperatorError(f"{path} is not in MaxMind's format; unpack the .mmdb file") from None
