"""Where packages come from: the lines of a `sources.list`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shellgames.images.control import fields_of, paragraphs

_LINE = re.compile(
    r"^[ \t]*deb[ \t]+(?:\[[^]\n]*\][ \t]+)?(\S+)[ \t]+([\w-]+)[ \t]+([^#\r\n]+)", re.M
)


class Source(NamedTuple):
    mirror: str
    suite: str
    components: tuple[str, ...] = ("main",)

    @property
    def is_security(self) -> bool:
        return self.suite.endswith("-security")


def default_sources(suite: str) -> list[Source]:
    return [
        Source("http://deb.debian.org/debian", suite),
        Source("http://deb.debian.org/debian", f"{suite}-updates"),
        Source("http://security.debian.org/debian-security", f"{suite}-security"),
    ]


def parse_sources(text: str) -> list[Source]:
    """Read either of apt's formats: one line for each source, or paragraphs of fields."""
    found = [(mirror, suite, parts) for mirror, suite, parts in _LINE.findall(text)]
    for fields in map(fields_of, paragraphs("\n".join(text.splitlines()))):
        if "deb" in fields.get("Types", "").split():
            found += [
                (mirror, suite, fields.get("Components", "main"))
                for mirror in fields.get("URIs", "").split()[:1]
                for suite in fields.get("Suites", "").split()
            ]
    return [Source(url.rstrip("/"), suite, tuple(parts.split())) for url, suite, parts in found]


def at_mirror(sources: Sequence[Source], mirror: str | None) -> list[Source]:
    """Move every source to `mirror`. Security updates lie beside it, as on deb.debian.org."""
    if mirror is None:
        return [*sources]
    url = mirror.strip().rstrip("/")
    security = f"{url}-security" if url.count("/") > 2 else f"{url}/debian-security"
    return [each._replace(mirror=security if each.is_security else url) for each in sources]
