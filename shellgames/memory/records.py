"""The form in which memory is saved: named records, which the store keeps without reading them."""

import json
from typing import Any, NamedTuple, TypeAlias

# Raise this, and add a migration in `ssh_gateway.store.migrations`, when a record changes shape.
RECORD_FORMAT = 1


class Record(NamedTuple):
    fields: str  # JSON, all ASCII
    content: bytes = b""  # kept once by its SHA-256, however many views hold it

    @classmethod
    def of(cls, value: object, content: bytes = b"") -> "Record":
        return cls(json.dumps(value, separators=(",", ":")), content)

    def value(self) -> Any:
        return json.loads(self.fields)


Snapshot: TypeAlias = dict[str, Record]
Delta: TypeAlias = dict[str, Record | None]  # None deletes the record
