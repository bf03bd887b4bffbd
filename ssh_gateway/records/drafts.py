"""Files that are still arriving. Every function and method here blocks on the disk.

A draft's content is the plain file `captures/partial-NAME`. `drafts/NAME.json` says who brought
it, so that the next start can make a capture of it if this process is killed.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ssh_gateway.records.disk import PRIVATE_DIRECTORY, PRIVATE_FILE

FORMAT = 1
DIRECTORY = "drafts"
PREFIX = "partial-"


@dataclass
class Facts:
    path: str
    uploaded: bool
    source: str
    origins: list[dict[str, Any]] = field(default_factory=list)  # of each connection's events


class Draft:
    def __init__(self, captures: Path, name: str, facts: Facts) -> None:
        self.facts = facts
        self.content = captures / f"{PREFIX}{name}"
        self.size = 0
        self.is_cut = False  # there was no room for all of it
        self._label = captures.parent / DIRECTORY / f"{name}.json"
        self._labelled = 0  # how many origins the label has

    def write(self, pieces: list[tuple[int, bytes]]) -> None:
        if self._labelled < len(self.facts.origins):
            self._write_label()
        self.content.parent.mkdir(PRIVATE_DIRECTORY, exist_ok=True)
        with open(os.open(self.content, os.O_WRONLY | os.O_CREAT, PRIVATE_FILE), "wb") as file:
            for offset, data in pieces:
                file.seek(offset)
                file.write(data)

    def digest(self) -> tuple[str, int]:
        with self.content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest(), file.tell()

    def remove(self) -> None:
        self.content.unlink(missing_ok=True)
        self._label.unlink(missing_ok=True)

    def _write_label(self) -> None:
        self._label.parent.mkdir(PRIVATE_DIRECTORY, exist_ok=True)
        fresh = self._label.with_suffix(".new")
        fresh.write_text(json.dumps({"format": FORMAT, "facts": asdict(self.facts)}))
        fresh.replace(self._label)
        self._labelled = len(self.facts.origins)


def left_over(captures: Path) -> list[Draft]:
    """Return the drafts of a gateway that was killed. One with a damaged label is left alone."""
    drafts = []
    for label in sorted((captures.parent / DIRECTORY).glob("*.json")):
        try:
            draft = Draft(captures, label.stem, Facts(**json.loads(label.read_bytes())["facts"]))
            draft.size = draft.content.stat().st_size
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            label.unlink()
        else:
            drafts.append(draft)
    return drafts
