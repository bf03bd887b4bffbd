"""The lesser tools of dpkg, debconf and apt, which show or extend a file of their own."""

import re
from collections.abc import Iterator

from shellgames.images.control import fields_of, paragraphs
from shellgames.personas import rootfs_of
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.globbing import matches
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.packages.marks import database_text
from shellgames.timeline.reading import names_in, text_of

_DIVERSIONS, _OVERRIDES = "/var/lib/dpkg/diversions", "/var/lib/dpkg/statoverride"
_SETTING = re.compile(r'"([^"]*)"|([^\s";{}]+)|([;{}])')
_APT_DEFAULTS = {
    "APT::Build-Essential::": "build-essential",
    "APT::Install-Recommends": "1",
    "APT::Install-Suggests": "0",
    "APT::Sandbox::User": "_apt",
    "Dir": "/",
    "Dir::State": "var/lib/apt",
    "Dir::State::lists": "lists/",
    "Dir::State::extended_states": "extended_states",
    "Dir::State::status": "/var/lib/dpkg/status",
    "Dir::Cache": "var/cache/apt",
    "Dir::Cache::archives": "archives/",
    "Dir::Cache::srcpkgcache": "srcpkgcache.bin",
    "Dir::Cache::pkgcache": "pkgcache.bin",
    "Dir::Etc": "etc/apt",
    "Dir::Etc::sourcelist": "sources.list",
    "Dir::Etc::sourceparts": "sources.list.d",
    "Dir::Etc::main": "apt.conf",
    "Dir::Etc::parts": "apt.conf.d",
    "Dir::Etc::preferences": "preferences",
    "Dir::Etc::trusted": "trusted.gpg",
    "Dir::Etc::trustedparts": "trusted.gpg.d",
    "Dir::Bin::methods": "/usr/lib/apt/methods",
    "Dir::Bin::dpkg": "/usr/bin/dpkg",
    "Dir::Log": "var/log/apt",
    "Dir::Log::Terminal": "term.log",
    "Dir::Log::History": "history.log",
    "Acquire::AllowInsecureRepositories": "0",
    "Acquire::AllowWeakRepositories": "0",
}


def _rewrite(call: Call, path: str, lines: list[str]) -> None:
    try:
        call.files.generated().write(path, encode("".join(f"{line}\n" for line in lines)))
    except OSError as error:
        raise Failure(f"error: cannot create new file '{path}-new': {error.strerror}") from None


@fallback(
    "dpkg-divert",
    options="list add remove truename listpackage rename no-rename local quiet package= divert=",
    failure_status=2,
)
async def dpkg_divert(call: Call) -> int:
    words, options = database_text(call, _DIVERSIONS).splitlines(), call.options
    table = {row[0]: row for row in zip(words[::3], words[1::3], words[2::3], strict=False)}

    def described(row: tuple[str, str, str]) -> str:
        text = f"diversion of {row[0]} to {row[1]}"
        return f"local {text}" if row[2] == ":" else f"{text} by {row[2]}"

    verb, path = options.last_of("list", "remove", "truename", "listpackage"), call.operands[:1]
    if verb == "list":
        rows = (r for r in table.values() if any(matches("".join(path) or "*", c) for c in r))
        await call.print(*map(described, rows))
        return 0
    if len(call.operands) != 1:
        raise Unsupported(f"error: --{verb or 'add'} needs a single argument")
    row = table.get(path[0])
    if verb == "truename":
        await call.print(row[1] if row else path[0])
    elif verb == "listpackage":
        await call.print(*[row[2].replace(":", "LOCAL")] if row else ())
    elif verb and not row:
        await call.print(f"No diversion 'any diversion of {path[0]}', none removed.")
    else:
        new = path[0], options.get("divert", f"{path[0]}.distrib"), options.get("package", ":")
        change, row = "Removing" if verb else "Leaving" if row else "Adding", row or new
        table = {
            name: each
            for name, each in (table | {path[0]: row}).items()
            if not (verb and each is row)
        }
        _rewrite(call, _DIVERSIONS, [cell for each in table.values() for cell in each])
        await call.print(*[f"{change} '{described(row)}'"] * ("quiet" not in options))
        source, target = row[1::-1] if verb else row[:2]
        if "rename" in options and call.files.probe(source) and not call.files.probe(target):
            call.files.rename(source, target)
    return 0


@fallback("dpkg-statoverride", options="list add remove update quiet force", failure_status=2)
async def dpkg_statoverride(call: Call) -> int:
    lines, words = database_text(call, _OVERRIDES).splitlines(), call.operands
    named = [each for each in lines if not words or matches(words[-1], each.split(" ", 3)[-1])]
    if "list" in call.options:
        await call.print(*named)
        return int(not named)
    if "add" in call.options and len(words) == 4:
        _rewrite(
            call, _OVERRIDES, [*(each for each in lines if each not in named), " ".join(words)]
        )
        if "update" in call.options and call.files.probe(words[3]):
            await call.process.run(["chown", f"{words[0]}:{words[1]}", words[3]])
            await call.process.run(["chmod", *words[2:]])
    elif "remove" in call.options and len(words) == 1:
        _rewrite(call, _OVERRIDES, [each for each in lines if each not in named])
    else:
        raise Unsupported("error: need an action option")
    return 0


@fallback("debconf-show", options="")
async def debconf_show(call: Call) -> int:
    if not call.operands:
        raise Unsupported("")
    for question in map(
        fields_of, paragraphs(database_text(call, "/var/cache/debconf/config.dat"))
    ):
        if {*question.get("Owners", "").split(", ")} & {*call.operands}:
            value = f" {question['Value']}" if question.get("Value") else ""
            mark = " *"["seen" in question.get("Flags", "")]
            await call.print(f"{mark} {question.get('Name')}:{value}")
    return 0


@fallback("debconf-set-selections", "dpkg-preconfigure")
async def preseed(call: Call) -> int:
    """The answers would matter only to packages' scripts, which do not run."""
    if not any(word[:1] != "-" for word in call.arguments):
        async for _ in call.chunks(call.stdin):
            pass
    return 0


@fallback("dpkg-reconfigure", options="f|frontend= p|priority= u|unseen-only force", hint="")
async def dpkg_reconfigure(call: Call) -> int:
    problem = ""
    if call.files.credentials.uid:
        problem = " must be run as root"
    elif not call.operands:
        problem = ": please specify a package to reconfigure"
    elif call.operands[0] not in call.memory.machine.packages:
        await call.process.run(["dpkg-query", "-s", call.operands[0]])
        problem = f": {call.operands[0]} is not installed"
    call.write_error(f"/usr/sbin/dpkg-reconfigure{problem}\n" * bool(problem))
    return int(bool(problem))


def _apt_settings(call: Call) -> Iterator[tuple[str, str]]:
    """Yield the defaults and then the files' settings. A name ending in `::` adds to a list."""
    yield "APT::Architecture", rootfs_of(call.memory.machine.image).architecture
    yield from _APT_DEFAULTS.items()
    parts = (f"apt.conf.d/{name}" for name in names_in(call.files, "/etc/apt/apt.conf.d")[:64])
    for part in (*parts, "apt.conf"):
        scope, name = list[str](), ""
        text = re.sub(r"(?m)^\s*(//|#).*", "", text_of(call.files, f"/etc/apt/{part}"))
        for value, word, mark in _SETTING.findall(text)[:500]:
            if mark == "{":
                scope.append(name)
            elif mark == "}":
                del scope[-1:]
            elif not (mark or word):
                yield "::".join([*scope[:8], name]), value
            name = word


@fallback("apt-config", options="format= no-empty o= c=", failure_status=100, hint="")
async def apt_config(call: Call) -> int:
    values: dict[tuple[str, ...], list[str]] = {}
    for name, value in _apt_settings(call):
        path = (*name.split("::")[:12],)
        for depth in range(1, len(path)):
            values.setdefault(path[:depth], [""])
        values[path] = [*values.get(path, []), value] if name.endswith("::") else [value]
    order = {path: number for number, path in enumerate(values)}
    rows = [
        ("::".join(path), value)
        for path in sorted(values, key=lambda p: [order[p[: n + 1]] for n in range(len(p))])
        for value in values[path]
    ]
    match call.operands:
        case ["dump", *roots]:
            below = tuple(f"{root.lower()}::" for root in roots) or ""
            await call.print(
                *(f'{n} "{v}";' for n, v in rows if f"{n.lower()}::".startswith(below))
            )
        case ["shell", *words]:
            found = {name.lower(): value for name, value in rows}
            for variable, key in zip(words[::2], words[1::2], strict=False):
                if value := found.get(key.lower().partition("/")[0], ""):
                    await call.print(f"{variable}='{value}'")
        case _:
            raise Unsupported("Invalid operation")
    return 0
