"""Debian's control format: paragraphs of fields, relations between packages, and versions."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shellgames.memory.packages import Package

_FIELD = re.compile(r"^([^\s:]+):[ \t]*(.*(?:\n[ \t].*)*)", re.MULTILINE)
_RELATION = re.compile(r"([a-z0-9][a-z0-9+.-]*)(?::\w+)?(?:\s*\(([<>=]+)\s*([^)]+)\))?")
_HOLDS_FOR = {"<<": {-1}, "<=": {-1, 0}, "=": {0}, ">=": {0, 1}, ">>": {1}}


class Relation(NamedTuple):
    name: str
    operator: str = ""
    version: str = ""

    def allows(self, version: str) -> bool:
        if not self.operator:
            return True
        return bool(version) and compare(version, self.version) in _HOLDS_FOR[self.operator]


def fields_of(paragraph: str) -> dict[str, str]:
    return dict(_FIELD.findall(paragraph))


def paragraphs(text: str) -> Iterator[str]:
    return filter(None, (each.strip("\n") for each in text.split("\n\n")))


def relations(text: str) -> list[list[Relation]]:
    """Parse `a (>= 1), b | c` into its requirements, each a list of alternatives."""
    groups = ([Relation(*each) for each in _RELATION.findall(part)] for part in text.split(","))
    return [group for group in groups if group]


def requirements(fields: Mapping[str, str]) -> list[list[Relation]]:
    return relations(f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}")


def describe(fields: Mapping[str, str], depends: tuple[str, ...] = ()) -> Package:
    return Package(
        fields["Package"],
        fields["Version"],
        fields["Architecture"],
        fields.get("Description", "").partition("\n")[0],
        fields.get("Section", "misc"),
        depends,
        int(fields.get("Installed-Size", 0)),
        int(fields.get("Size", 0)),
        fields.get("Multi-Arch") == "same",
        fields.get("Essential") == "yes",
    )


def upstream_version(version: str) -> str:
    """Strip Debian's additions: `1:9.2p1-2+deb12u7` is `9.2p1`."""
    return re.split(r"[-+~]", version.rpartition(":")[2])[0]


def compare(first: str, second: str) -> int:
    """Return -1, 0 or 1, as `dpkg --compare-versions` orders the two."""
    for ours, theirs in zip(_parts(first), _parts(second), strict=True):
        for left, right in itertools.zip_longest(_runs(ours), _runs(theirs), fillvalue=([0], 0)):
            if left != right:
                return -1 if left < right else 1
    return 0


def _parts(version: str) -> tuple[str, str, str]:
    epoch, _, rest = version.partition(":") if ":" in version else ("0", "", version)
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return epoch, upstream, revision


def _runs(part: str) -> list[tuple[list[int], int]]:
    """Split into runs of text and digits. `~` sorts before the end, and letters before signs."""
    return [
        ([-1 if c == "~" else ord(c) + 256 * (not c.isalpha()) for c in text] + [0], int(n or 0))
        for text, n in re.findall(r"([^0-9]*)([0-9]{0,100})", part)
    ]
