"""The form in which memory is saved: named records, which the store keeps without reading them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias


class Record(NamedTuple):
    """When one changes shape, add a step to `ssh_gateway.store.migrations`."""

    fields: str  # JSON, all ASCII
    content: bytes = b""  # kept once by its SHA-256, however many views hold it

    @classmethod
    def of(cls, value: object, content: bytes = b"") -> "Record":
        return cls(json.dumps(value, separators=(",", ":")), content)

    def value(self) -> Any:
        return json.loads(self.fields)


Snapshot: TypeAlias = dict[str, Record]
Delta: TypeAlias = dict[str, Record | None]  # None deletes the record


def size_of(records: Mapping[str, Record | None]) -> int:
    return sum(len(each.fields) + len(each.content) for each in records.values() if each)
