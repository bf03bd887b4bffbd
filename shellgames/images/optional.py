"""The packages that a visitor may install. They are only unpacked, which is far quicker."""

import re
import stat
from collections.abc import Iterator
from pathlib import Path

from shellgames.images import debs
from shellgames.images.pack import Entry, PackWriter
from shellgames.posix.text import decode, encode

_ALTERNATIVE = re.compile(
    r"--(?:install|slave)\s+(/usr/(?:s?bin|lib)/[\w./+-]+)\s+([\w.+-]+)\s+(/[\w./+-]+)"
)
_LOOP = re.compile(r"for (\w+) in ([\w. ]+); do")


def add_package(pack: PackWriter, name: str, dpkg_name: str, file: Path) -> list[Entry]:
    """Add a package's files, and those that dpkg keeps about it."""
    package = file.read_bytes()
    entries: dict[str, Entry] = {}
    listed = []
    for entry, content in debs.data_files(package):
        listed.append("/." if entry.path == "/" else entry.path)
        path = debs.merged(entry.path)
        if entry.is_file and entry.target:
            first = entries[debs.merged(entry.target)]
            entries[path] = first._replace(path=path, target=first.path)
        elif path != "/":
            entries[path] = entry._replace(path=path, digest=pack.add_content(content))
    control = debs.control_files(package)
    for entry in _alternatives(decode(control.get("postinst", b""))):
        entries[entry.path] = entry
    pack.add_document(f"control/{name}", decode(control.pop("control")))
    for kind, content in {**control, "list": encode("\n".join([*listed, ""]))}.items():
        mode = stat.S_IFREG | (0o755 if content.startswith(b"#!") else 0o644)
        path = f"/var/lib/dpkg/info/{dpkg_name}.{kind}"
        entries[path] = Entry(path, mode, size=len(content), digest=pack.add_content(content))
    return [entry._replace(package=name) for _, entry in sorted(entries.items())]


def _alternatives(script: str) -> Iterator[Entry]:
    """Find the links that a package's script would make, such as `cc`."""
    script = script.replace("\\\n", " ").replace('"', "")
    if loop := _LOOP.search(script):
        variable = re.compile(rf"\$(\{{{loop[1]}}}|{loop[1]}\b)")
        script = "".join(variable.sub(each, script) for each in loop[2].split())
    for link, alternative, target in _ALTERNATIVE.findall(script):
        between = f"/etc/alternatives/{alternative}"
        yield Entry(link, stat.S_IFLNK | 0o777, target=between)
        yield Entry(between, stat.S_IFLNK | 0o777, target=target)
