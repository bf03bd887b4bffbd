"""dpkg and dpkg-query."""

import posixpath
import re
from collections.abc import AsyncIterator

from shellgames.images.control import compare, fields_of
from shellgames.memory.packages import Package
from shellgames.personas import rootfs_of
from shellgames.personas.dpkg_records import status_paragraph
from shellgames.personas.packages import files_of, status_of
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.globbing import has_magic, matches
from shellgames.posix.options import Grammar
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.packages import changes, marks
from shellgames.programs.packages.verifying import verify
from shellgames.programs.registry import program
from shellgames.timeline.reading import text_of

LIST_BYTES = 1 << 20
_GRAMMAR = Grammar(
    "l|list s|status|p|print-avail L|listfiles S|search "
    "W|show f|showformat= i|install r|remove P|purge "
    "get-selections print-architecture print-foreign-architectures configure a|pending C|audit "
    "no-pager force-all force-depends V|verify compare-versions set-selections "
    "add-architecture remove-architecture",
    lacks="b|build",
)
_FOR_DPKG_DEB = ("-c", "--contents", "-I", "--info", "-x", "--extract", "--field", "-e")
_ARCH_FILE = "/var/lib/dpkg/arch"
_ARCHITECTURE_VERBS = ("add-architecture", "remove-architecture", "print-foreign-architectures")
_RELATIONS = {
    **dict.fromkeys(("lt", "<<"), (-1,)),
    **dict.fromkeys(("le", "<="), (-1, 0)),
    **dict.fromkeys(("eq", "="), (0,)),
    **dict.fromkeys(("ge", ">="), (0, 1)),
    **dict.fromkeys(("gt", ">>"), (1,)),
    "ne": (-1, 1),
}
_LEGEND = (
    "Desired=Unknown/Install/Remove/Purge/Hold",
    "| Status=Not/Inst/Conf-files/Unpacked/halF-conf/Half-inst/trig-aWait/Trig-pend",
    "|/ Err?=(none)/Reinst-required (Status,Err: uppercase=bad)",
)
_HEADINGS, _LEAST_WIDTHS = ("Name", "Version", "Architecture", "Description"), (14, 12, 12, 33)


@program(
    "dpkg",
    "dpkg-query",
    failure_status=2,
    short_name=True,
    files_only=True,
)
async def dpkg(call: Call) -> int:
    if call.program == "dpkg" and call.arguments[:1] and call.arguments[0] in _FOR_DPKG_DEB:
        return await call.process.run(["dpkg-deb", *call.arguments])
    try:
        call.options, call.operands = _GRAMMAR.parse(call.arguments)
    except UsageError as error:
        option = error.message.split("'")[1]
        raise UsageError(f"error: unknown option {'-' * (len(option) == 1)}{option}") from None
    del call.operands[changes.NAMES_PER_RUN :]
    if "compare-versions" not in call.options:
        call.operands = [each.removesuffix(":amd64") for each in call.operands]
    if query := call.options.last_of(*_QUERIES):
        call.name, call.failure_status = "dpkg-query", 1
        await _QUERIES[query](call)
    elif action := call.options.last_of("i", "r", "P", "configure"):
        if call.files.credentials.uid:
            raise Failure("error: requested operation requires superuser privilege")
        if action != "configure":
            await (_unpack if action == "i" else _remove)(call)
    elif "V" in call.options:
        await _verify(call)
    elif "compare-versions" in call.options:
        return _compare(call.operands)
    elif "set-selections" in call.options:
        await _set_selections(call)
    elif verb := call.options.last_of(*_ARCHITECTURE_VERBS):
        await _architectures(call, verb)
    elif "print-architecture" in call.options:
        await call.print(rootfs_of(call.memory.machine.image).architecture)
    elif "C" not in call.options:
        raise UsageError("error: need an action option")
    return call.status


async def _matching(call: Call) -> AsyncIterator[Package]:
    """Yield the packages that the operands name, and then complain of those that name none."""
    used: set[str] = set()
    for name, package in sorted(call.memory.machine.packages.items()):
        patterns = {each for each in call.operands if matches(each, name)}
        if patterns or not call.operands:
            yield package
        used |= patterns
        await call.checkpoint()
    for pattern in (each for each in call.operands if each not in used):
        call.fail(f"no packages found matching {pattern}")


async def _verify(call: Call) -> None:
    installed, call.failure_status = call.memory.machine.packages, 1
    for name in call.operands or sorted(installed):
        if name in installed:
            await verify(call, installed[name])
        else:
            call.fail(f"package '{name}' is not installed")


async def _architectures(call: Call, verb: str) -> None:
    own, *others = text_of(call.files, _ARCH_FILE).split() or [
        rootfs_of(call.memory.machine.image).architecture
    ]
    if verb == "print-foreign-architectures":
        await call.print(*others)
    elif len(call.operands) != 1:
        raise UsageError(f"error: --{verb} takes exactly one argument")
    else:
        others = [each for each in others if each != call.operands[0]]
        names = dict.fromkeys([own, *others, *call.operands * verb.startswith("add")])
        call.files.generated().write(_ARCH_FILE, encode("".join(f"{each}\n" for each in names)))


def _compare(words: list[str]) -> int:
    if len(words) != 3:
        form = "<version> <relation> <version>"
        raise UsageError(f"error: --compare-versions takes three arguments: {form}")
    if (relation := words[1].removesuffix("-nl")) not in _RELATIONS:
        raise UsageError("error: --compare-versions bad relation")
    return int(compare(words[0][:200], words[2][:200]) not in _RELATIONS[relation])


async def _set_selections(call: Call) -> None:
    if call.files.credentials.uid:
        raise Failure("error: requested operation requires superuser privilege")
    for words in map(str.split, decode(await call.read_all(call.stdin)).splitlines()):
        if words[1:] in (["hold"], ["install"]) and words[0] in call.memory.machine.packages:
            marks.select(call, *words)
        await call.checkpoint()


async def _list(call: Call) -> None:
    rows = [(p.full_name, p.version, p.architecture, p.summary) async for p in _matching(call)]
    if not rows:
        return
    widths = [max(least, *(len(row[at]) for row in rows)) for at, least in enumerate(_LEAST_WIDTHS)]

    def line(state: str, cells: tuple[str, ...]) -> str:
        return " ".join([state, *map(str.ljust, cells[:3], widths), cells[3]])

    rule = "-".join(["+++", *("=" * width for width in widths)])
    held = marks.held(call)
    lines = (line("hi " if row[0].partition(":")[0] in held else "ii ", row) for row in rows)
    await call.print(*_LEGEND, line("||/", _HEADINGS), rule, *lines)


async def _selections(call: Call) -> None:
    held = marks.held(call)
    async for package in _matching(call):
        name, wish = package.full_name, "hold" if package.name in held else "install"
        await call.print(name + "\t" * max(6 - len(name) // 8, 1) + wish)


def _paragraph(call: Call, package: Package) -> str:
    return (status_of(call.files, package.name) or status_paragraph(package)).strip("\n")


def _paths(call: Call, package: Package) -> list[str]:
    """Return the package's files and their directories, as the package spells them."""
    inode = call.files.probe(f"/var/lib/dpkg/info/{package.full_name}.list")
    if inode and inode.is_file:
        return decode(call.memory.tree.read(inode, 0, LIST_BYTES)).splitlines()
    paths = {"/."}
    for path, *_ in files_of(call.memory.machine.image, package.name):
        while path != "/" and path not in paths:
            paths.add(path)
            path = posixpath.dirname(path)
    return sorted(paths, key=lambda path: path.split("/"))


async def _show(call: Call) -> None:
    template = call.options.get("f", r"${binary:Package}\t${Version}\n").removeprefix("=")
    pieces = re.split(
        r"\$\{([\w:-]+)(?:;(-?\d{1,2}))?\}", template.replace(r"\n", "\n").replace(r"\t", "\t")
    )
    async for package in _matching(call):
        fields = {
            name.lower(): value for name, value in fields_of(_paragraph(call, package)).items()
        }
        fields |= {"binary:package": package.full_name, "binary:summary": package.summary}
        fields["db:status-abbrev"] = f"{fields.setdefault('status', 'install ok installed')[:1]}i "
        fields["db:status-status"] = "installed"
        await call.write(pieces[0])
        for name, width, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            value, size = fields.get(name.lower(), ""), int(width or 0)
            await call.write((value.rjust(size) if size > 0 else value.ljust(-size)) + text)


async def _status(call: Call) -> None:
    for index, name in enumerate(call.operands):
        if package := call.memory.machine.packages.get(name):
            await call.print(*[""] * (index > 0), _paragraph(call, package))
        else:
            call.fail(f"package '{name}' is not installed and no information is available")
    if call.status:
        call.write_error("Use dpkg --info (= dpkg-deb --info) to examine archive files.\n")


async def _list_files(call: Call) -> None:
    for name in call.operands:
        if package := call.memory.machine.packages.get(name):
            await call.print(*_paths(call, package))
        else:
            call.fail(f"package '{name}' is not installed")
    if call.status:
        call.write_error(
            "Use dpkg --contents (= dpkg-deb --contents) to list archive files contents.\n"
        )


async def _search(call: Call) -> None:
    for word in call.operands:
        pattern = word if word.startswith(("/", "*", "?", "[")) else f"*{word}*"
        is_plain = not has_magic(word)
        owners: dict[str, list[str]] = {}
        for package in call.memory.machine.packages.values():
            for path in _paths(call, package):
                if (not is_plain or word in path) and matches(pattern, path):
                    owners.setdefault(path, []).append(package.full_name)
            await call.checkpoint()
        for path, names in owners.items():
            await call.print(f"{', '.join(names)}: {path}")
        if not owners:
            call.fail(f"no path found matching pattern {pattern}")


async def _unpack(call: Call) -> None:
    if not call.operands:
        raise UsageError("error: --install needs at least one package archive file argument")
    path = call.operands[0]
    try:
        content = await call.read_file(path, invent=False)
    except OSError as error:
        raise Failure(f"error: cannot access archive '{path}': {error.strerror}") from None
    if await changes.install_file(call, path, content):
        return
    call.write_error(f"dpkg-deb: error: '{path}' is not a Debian format archive\n")
    raise Failure(
        f"error processing archive {path} (--install):\n dpkg-deb --control subprocess returned "
        f"error exit status 2\nErrors were encountered while processing:\n {path}",
        1,
    )


async def _remove(call: Call) -> None:
    for name in call.operands:
        if (package := call.memory.machine.packages.get(name)) is None:
            call.warn(f"warning: ignoring request to remove {name} which isn't installed")
        elif package.essential or len(changes.dependants(call, [name])) > 1:
            problem = "dependency problems - not removing"
            if package.essential:
                problem = "this is an essential package; it should not be removed"
            raise Failure(
                f"error processing package {name} (--remove):\n {problem}\n"
                f"Errors were encountered while processing:\n {name}",
                1,
            )
        else:
            await changes.remove(call, [package], purge="P" in call.options)


_QUERIES = {
    "l": _list,
    "s": _status,
    "L": _list_files,
    "S": _search,
    "W": _show,
    "get-selections": _selections,
}
