"""What each captured file is. A file is parsed within limits, and never run."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import ppdeep
import puremagic
import yara_x
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.structs import ELFStructs

from shellgames.analysis.index.database import DIRECTORY
from shellgames.analysis.index.reading import Index
from shellgames.analysis.logs import kept_copy
from shellgames.analysis.selection import Selection
from shellgames.analysis.times import iso_time
from shellgames.errors import OperatorError

HEAD_BYTES = 4096
HASHED_BYTES = 16 << 20  # a larger file gets no similarity hash, which takes about a second a MB
SCAN_S = 10
SESSIONS_NAMED = 20
RULE_SUFFIXES = (".yar", ".yara")
_ARCHITECTURES = {
    "386": "x86",
    "X86_64": "x86-64",
    "AARCH64": "arm64",
    "68K": "m68k",
    "SH": "superh",
}


@dataclass
class CapturedFile:
    shasum: str
    path: str  # where a visitor last put it
    connections: int
    sessions: list[str]  # the first few
    first_seen: float
    last_seen: float
    outfile: str | None = None  # None if no copy is kept
    size: int | None = None
    type: str | None = None
    architecture: str | None = None
    ssdeep: str | None = None
    yara: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        times = {"first_seen": iso_time(self.first_seen), "last_seen": iso_time(self.last_seen)}
        return asdict(self) | times


def captured_files(
    index: Index, selection: Selection, rules: Sequence[Path], limit: int | None
) -> Iterator[CapturedFile]:
    """Yield those of the chosen connections, the one that was first seen last first."""
    scanner = yara_scanner(rules)
    condition, parameters = selection.condition(index)
    for row in index.rows(
        f"""SELECT value, path, connections, sessions, coalesce(time, first) AS since, last FROM (
            SELECT value, arg_max(detail, last) AS path, count(DISTINCT connection) AS connections,
                arg_min(connection, first, {SESSIONS_NAMED}) AS sessions,
                min(first) AS first, max(last) AS last
            FROM sightings WHERE kind = 'file'
                AND connection IN (SELECT id FROM connections WHERE {condition}) GROUP BY 1
        ) LEFT JOIN (SELECT value, time FROM firsts WHERE kind = 'file') USING (value)
        ORDER BY since DESC, value{f" LIMIT {limit}" * bool(limit)}""",
        *parameters,
    ):
        found = CapturedFile(*row)
        found.sessions = [*dict.fromkeys(found.sessions)]
        for directory in index.data_dirs:
            if path := kept_copy(directory, found.shasum):
                _describe(found, path, directory / DIRECTORY, scanner)
                break
        yield found


def _describe(found: CapturedFile, path: Path, cache: Path, scanner: yara_x.Scanner | None) -> None:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    found.outfile, found.size = str(path), path.stat().st_size
    found.type, found.architecture = identify(head)
    found.ssdeep = _similarity_hash(path, cache) if found.size <= HASHED_BYTES else None
    try:
        matches = scanner.scan_file(str(path)).matching_rules if scanner else ()
        found.yara = sorted(each.identifier for each in matches)
    except (yara_x.TimeoutError, yara_x.ScanError):
        found.yara = ["(not scanned to its end)"]


def _similarity_hash(path: Path, cache: Path) -> str:
    """A large file's is kept beside the index, where there is one."""
    kept = cache / f"{path.name}.ssdeep"
    with contextlib.suppress(OSError, ValueError):
        return str(json.loads(kept.read_text()))
    digest = str(ppdeep.hash(content := path.read_bytes()))
    if len(content) > 16 * HEAD_BYTES:
        with contextlib.suppress(OSError):
            kept.write_text(json.dumps(digest))
    return digest


def identify(head: bytes) -> tuple[str, str | None]:
    """Return a file's type, and an executable's architecture, from its first bytes."""
    if head.startswith(b"\x7fELF"):
        return _identify_elf(head)
    if head.startswith(b"#!"):
        words = head[2:80].decode(errors="replace").partition("\n")[0].split()
        names = [name for word in words if (name := word.rpartition("/")[2]) != "env"]
        return f"{names[0] if names else 'shell'} script", None
    if b"\0" not in head and "\ufffd" not in head.decode(errors="replace")[:-3]:
        return "text" if head else "empty", None
    with contextlib.suppress(puremagic.PureError, ValueError):
        if matches := puremagic.magic_string(head):
            return matches[0].extension.lstrip(".") or matches[0].name, None
    return "data", None


def _identify_elf(head: bytes) -> tuple[str, str | None]:
    bits, is_little = 64 if head[4:5] == b"\2" else 32, head[5:6] != b"\2"
    structs = ELFStructs(is_little, bits)
    structs.create_basic_structs()
    try:
        header = structs.Elf_Ehdr.parse(head)
    except (ELFError, ConstructError):
        return "ELF, damaged", None
    machine = str(header["e_machine"]).removeprefix("EM_")
    name = _ARCHITECTURES.get(machine, machine.lower())
    name += "el" * (machine == "MIPS" and is_little)
    kind = {"ET_REL": "object", "ET_CORE": "core dump"}.get(header["e_type"], "executable")
    return f"ELF {bits}-bit {kind}" + ", UPX" * (b"UPX!" in head), name


def yara_scanner(places: Sequence[Path]) -> yara_x.Scanner | None:
    if not places:
        return None
    compiler = yara_x.Compiler(relaxed_re_syntax=True)
    for place in places:
        within = (each for each in place.rglob("*") if each.suffix.lower() in RULE_SUFFIXES)
        if not (paths := sorted(within) if place.is_dir() else [place]):
            raise OperatorError(f"{place} holds no .yar or .yara file; check --yara")
        for path in paths:
            try:
                compiler.new_namespace(str(path))
                compiler.add_include_dir(str(path.parent))
                compiler.add_source(path.read_text(encoding="utf-8-sig"), origin=str(path))
            except OSError as error:
                raise OperatorError(f"cannot read {path}: {error.strerror}; check --yara") from None
            except UnicodeDecodeError:
                raise OperatorError(f"{path} is not UTF-8 text; save it as UTF-8") from None
            except yara_x.CompileError as error:
                problem = " ".join(" ".join(str(error).splitlines()[:2]).split())
                raise OperatorError(f"{path} is no valid YARA rule: {problem}") from None
    scanner = yara_x.Scanner(compiler.build())
    scanner.set_timeout(SCAN_S)
    return scanner
