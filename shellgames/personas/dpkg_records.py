"""dpkg's database on a decoy that does without some packages and programs.

Nothing in it may name what is not there: no paragraph, dependency, file list or alternative.
"""

import re
from collections.abc import Collection, Iterator

from shellgames.images.control import fields_of, paragraphs, relations
from shellgames.images.debs import merged
from shellgames.memory.packages import Package
from shellgames.memory.persona import File
from shellgames.personas.stock import StockFiles
from shellgames.posix.text import decode

DPKG_STATUS = "/var/lib/dpkg/status"
DPKG_INFO = "/var/lib/dpkg/info"
ALTERNATIVES = "/var/lib/dpkg/alternatives"
EXTENDED_STATES = "/var/lib/apt/extended_states"
_REQUIREMENTS = re.compile(r"^((?:Pre-)?Depends): (.*)\n", re.MULTILINE)


def dpkg_files(stock: StockFiles) -> dict[str, File]:
    if not stock.rootfs.is_real:
        return {DPKG_STATUS: File(text="".join(map(status_paragraph, stock.packages.values())))}
    return dict(_edited(stock)) if stock.left_out else {}


def _edited(stock: StockFiles) -> Iterator[tuple[str, File]]:
    gone = stock.rootfs.packages.keys() - stock.packages.keys()
    for path in filter(stock.entries.__contains__, (DPKG_STATUS, EXTENDED_STATES)):
        described = paragraphs(decode(stock.read(path)))
        kept = "".join(f"{p}\n\n" for p in described if fields_of(p)["Package"] not in gone)
        yield path, File(text=not_requiring(kept, gone))
    yield f"{DPKG_STATUS}-old", File(absent=True)
    for name in sorted({each.package for each in stock.left_out.values()} & stock.packages.keys()):
        for kind in ("list", "md5sums"):
            path = f"{DPKG_INFO}/{stock.packages[name].full_name}.{kind}"
            lines = decode(stock.read(path)).splitlines(keepends=True)
            paths = (line if kind == "list" else f"/{line.partition('  ')[2]}" for line in lines)
            pairs = zip(lines, paths, strict=True)
            if kept := "".join(a for a, b in pairs if merged(b[:-1]) not in stock.left_out):
                yield path, File(text=kept)
    for path in stock.left_out:
        if path.startswith("/etc/alternatives/"):
            yield path.replace("/etc/alternatives", ALTERNATIVES), File(absent=True)


def automatic_in(extended_states: str) -> set[str]:
    """Name the packages that apt installed only because another needed them."""
    return {*re.findall(r"Package: (\S+)\n.*\nAuto-Installed: 1", extended_states)}


def not_requiring(control: str, gone: Collection[str]) -> str:
    """Drop the dependencies that only packages which are gone could meet."""

    def edit(field: re.Match[str]) -> str:
        parts = field[2].split(", ")
        kept = [p for p in parts if any(r.name not in gone for g in relations(p) for r in g)]
        return f"{field[1]}: {', '.join(kept)}\n" * bool(kept)

    return _REQUIREMENTS.sub(edit, control)


def status_paragraph(package: Package) -> str:
    fields = {
        "Package": package.name,
        "Essential": "yes" * package.essential,
        "Status": "install ok installed",
        "Section": package.section,
        "Installed-Size": package.installed_kb,
        "Architecture": package.architecture,
        "Multi-Arch": "same" * package.multi_arch,
        "Version": package.version,
        "Depends": ", ".join(package.depends),
        "Description": package.summary,
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value) + "\n"
