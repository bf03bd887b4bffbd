"""apt, apt-get and apt-cache. The mirror seems reachable, as through a company's proxy."""

import asyncio
import textwrap
from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import quote

from shellgames.images.control import fields_of
from shellgames.images.rootfs import PackageIndex
from shellgames.memory.packages import Package
from shellgames.personas import rootfs_of
from shellgames.personas.databases import DPKG_STATUS, status_paragraph
from shellgames.personas.packages import on_offer
from shellgames.posix.errors import Unsupported, UsageError
from shellgames.posix.globbing import has_magic, matches
from shellgames.posix.options import Grammar
from shellgames.programs.accounts.asking import ask
from shellgames.programs.call import Call
from shellgames.programs.packages import changes, index
from shellgames.programs.registry import program

APT_FAILURE = 100
FETCH_S = 0.3
_REFUSED = "403  Forbidden"
_GRAMMAR = Grammar(
    "y|yes|assume-yes force-yes assume-no q|quiet=? s|simulate|dry-run|just-print f|fix-broken "
    "m|fix-missing|ignore-missing no-install-recommends no-install-suggests install-recommends "
    "reinstall purge auto-remove|autoremove allow-unauthenticated allow-downgrades only-upgrade "
    "allow-change-held-packages allow-releaseinfo-change o|option= t|target-release= installed "
    "upgradable|upgradeable a|all-versions n|names-only u V",
    lacks="h v d|download-only manual-installed",
)


class _Error(Exception):
    """Its arguments are the lines that apt prints after `E:`."""


@program("apt", "apt-get", "apt-cache", hint="")
async def apt(call: Call) -> int:
    try:
        call.options, words = _GRAMMAR.parse(call.arguments)
    except UsageError as error:
        return _report(call, _Error(_bad_option(error.message.split("'")[1])))
    if not words or words[0] in _LEFT_TO_OTHERS:
        raise Unsupported("Invalid operation")
    if call.program == "apt" and not call.stdout.is_terminal:
        warning = "apt does not have a stable CLI interface. Use with caution in scripts."
        call.write_error(f"\nWARNING: {warning}\n\n")
    operations = {"apt-get": _CHANGES, "apt-cache": _QUERIES}.get(call.program, _CHANGES | _QUERIES)
    call.operands = words[1 : changes.NAMES_PER_RUN]
    try:
        if words[0] not in operations:
            raise _Error(f"Invalid operation {words[0]}")
        return await operations[words[0]](call, words[0])
    except _Error as error:
        return _report(call, error)


def _bad_option(option: str) -> str:
    problem = "is not understood in combination with the other options"
    if option.startswith("--"):
        return f"Command line option {option} {problem}"
    return f"Command line option '{option}' [from -{option}] {problem}."


def _report(call: Call, error: _Error) -> int:
    call.write_error("".join(f"E: {line}\n" for line in error.args))
    return APT_FAILURE


async def _tell(call: Call, *lines: str) -> None:
    if len(call.options.all("q")) < 2:
        await call.print(*lines)


async def _steps(call: Call, *steps: str) -> None:
    done = " Done" if call.stdout.is_terminal and "q" not in call.options else ""
    await _tell(call, *(f"{step}...{done}" for step in steps))


async def _open_cache(call: Call) -> None:
    if call.files.credentials.uid and "s" not in call.options:
        lock = "/var/lib/dpkg/lock-frontend"
        raise _Error(
            f"Could not open lock file {lock} - open (13: Permission denied)",
            f"Unable to acquire the dpkg frontend lock ({lock}), are you root?",
        )
    await _steps(call, "Reading package lists", *_CACHE_STEPS)


async def _update(call: Call, operation: str) -> int:
    if call.files.credentials.uid:
        await _steps(call, "Reading package lists")
        raise _Error(
            "Could not open lock file /var/lib/apt/lists/lock - open (13: Permission denied)",
            "Unable to lock directory /var/lib/apt/lists/",
        )
    await asyncio.sleep(FETCH_S)
    releases = dict.fromkeys(f"{each.mirror} {each.suite}" for each in index.sources(call))
    await _tell(call, *(f"Hit:{n} {each} InRelease" for n, each in enumerate(releases, start=1)))
    await _steps(call, "Reading package lists")
    if call.program == "apt":
        await _steps(call, *_CACHE_STEPS)
        await call.print("All packages are up to date.")
    return 0


async def _upgrade(call: Call, operation: str) -> int:
    await _open_cache(call)
    await _steps(call, "Calculating upgrade")
    await _tell(call, _tally(0, 0))
    return 0


async def _clean(call: Call, operation: str) -> int:
    return 0


def _tally(installed: int, removed: int) -> str:
    return f"0 upgraded, {installed} newly installed, {removed} to remove and 0 not upgraded."


def _named(call: Call) -> list[Package]:
    found = {word: index.find(call, word.partition("=")[0]) for word in call.operands}
    if unknown := [word for word, package in found.items() if package is None]:
        raise _Error(*(f"Unable to locate package {word}" for word in unknown))
    return [*dict.fromkeys(filter(None, found.values()))]


def _list(call: Call, heading: str, names: Iterable[str]) -> list[str]:
    terminal = call.process.terminal
    width = max(terminal.columns if terminal and call.stdout.is_terminal else 80, 20)
    lines = textwrap.wrap(" ".join(sorted(names)), width - 3, break_on_hyphens=False)
    return [heading, *(f"  {line}" for line in lines)] if lines else []


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 100 and unit != "B":
            return f"{count:.1f} {unit}"
        if count < 10_000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


async def _confirmed(call: Call) -> bool:
    if "y" in call.options or "force-yes" in call.options or len(call.options.all("q")) > 1:
        return True
    answer = await ask(call, "Do you want to continue? [Y/n] ")
    if answer is not None and answer.lower()[:1] in ("", "y"):
        return True
    await call.print("Abort.")
    return False


async def _install(call: Call, operation: str) -> int:
    await _open_cache(call)
    if files := [word for word in call.operands if word.endswith(".deb") and "/" in word]:
        return await call.process.run(["dpkg", "-i", *files]) and APT_FAILURE
    named, installed = _named(call), call.memory.machine.packages
    for package in (each for each in named if each.name in installed):
        await _tell(call, f"{package.name} is already the newest version ({package.version}).")
    offered = {} if "no-install-recommends" in call.options else on_offer(call.memory.machine)
    advised = (_RECOMMENDS.get(each.name, "") for each in named if each.name not in installed)
    wanted = await index.with_needed(call, [*named, *filter(None, map(offered.get, advised))])
    extra = [each.name for each in wanted if each not in named]
    await _tell(
        call,
        *_list(call, "The following additional packages will be installed:", extra),
        *_list(call, "The following NEW packages will be installed:", (p.name for p in wanted)),
        _tally(len(wanted), 0),
    )
    if "s" in call.options or not wanted:
        steps = [
            f"{p.name} ({p.version} {index.origin_of(call, p.name).label} [{p.architecture}])"
            for p in wanted
        ]
        await call.print(*(f"{verb} {each}" for verb in ("Inst", "Conf") for each in steps))
        return 0
    sizes = [each.archive_bytes or each.installed_kb * 311 for each in wanted]
    growth = _size(sum(each.installed_kb for each in wanted) * 1024)
    await _tell(
        call,
        f"Need to get {_size(sum(sizes))} of archives.",
        f"After this operation, {growth} of additional disk space will be used.",
    )
    if extra and not await _confirmed(call):
        return 1
    await _fetch(call, wanted, sizes)
    await changes.install(call, wanted)
    return 0


async def _fetch(call: Call, wanted: list[Package], sizes: list[int]) -> None:
    """What was not fetched with the image seems to be refused, as by a company's proxy."""
    await asyncio.sleep(FETCH_S)
    at_hand, fetched, failures = on_offer(call.memory.machine), 0, []
    for number, (package, size) in enumerate(zip(wanted, sizes, strict=True), start=1):
        what = f"{_source(call, package)} {package.name} {package.architecture} {package.version}"
        if package.name in at_hand:
            fetched += size
            await _tell(call, f"Get:{number} {what} [{_size(size)}]")
        else:
            await _tell(call, f"Err:{number} {what}", f"  {_REFUSED}")
            file = index.index_fields(call, package.name).get("Filename", "")
            url = f"{index.origin_of(call, package.name).mirror}/{quote(file).lower()}"
            failures.append(f"Failed to fetch {url}  {_REFUSED}")
    if fetched:
        await _tell(call, f"Fetched {_size(fetched)} in 0s ({_size(fetched / FETCH_S)}/s)")
    if failures:
        advice = "maybe run apt-get update or try with --fix-missing?"
        raise _Error(*failures, f"Unable to fetch some archives, {advice}")


def _source(call: Call, package: Package) -> str:
    origin = index.origin_of(call, package.name)
    architecture = rootfs_of(call.memory.machine.image).architecture
    return f"{origin.mirror} {origin.suite}/{origin.component} {architecture}"


async def _remove(call: Call, operation: str) -> int:
    await _open_cache(call)
    named = _named(call)
    for package in (each for each in named if each.name not in call.memory.machine.packages):
        await _tell(call, f"Package '{package.name}' is not installed, so not removed")
    doomed = changes.dependants(call, (each.name for each in named))
    mark = "*" if "purge" in operation or "purge" in call.options else ""
    essential = [each.name for each in doomed if each.essential]
    warning = (
        "WARNING: The following essential packages will be removed.\n"
        "This should NOT be done unless you know exactly what you are doing!"
    )
    await _tell(
        call,
        *_list(call, "The following packages will be REMOVED:", (p.name + mark for p in doomed)),
        *_list(call, warning, essential),
        _tally(0, len(doomed)),
    )
    if "s" in call.options or not doomed:
        await call.print(*(f"{'Purg' if mark else 'Remv'} {p.name} [{p.version}]" for p in doomed))
        return 0
    freed = _size(sum(each.installed_kb for each in doomed) * 1024)
    await _tell(call, f"After this operation, {freed} disk space will be freed.")
    if essential:
        raise _Error(
            "Removing essential system-critical packages is not permitted. "
            "This might break the system."
        )
    if not await _confirmed(call):
        return 1
    await changes.remove(call, doomed, purge=bool(mark))
    return 0


async def _matching(call: Call, is_wanted: Callable[[Package], bool]) -> list[Package]:
    found: dict[str, Package] = {}
    async for package in index.every_package(call):
        if is_wanted(package):
            found.setdefault(package.name, package)
    return sorted(found.values())


def _listed(call: Call, package: Package, origin: PackageIndex) -> str:
    is_installed = package.name in call.memory.machine.packages
    if is_installed:
        origin = index.origin_of(call, package.name)
    now, note = (",now", " [installed]") if is_installed else ("", "")
    suite = origin.label.rpartition("/")[2]
    return f"{package.name}/{suite}{now} {package.version} {package.architecture}{note}"


async def _list_packages(call: Call, operation: str) -> int:
    await _steps(call, "Listing")
    patterns = call.operands or ["*"]

    def is_named(package: Package) -> bool:
        return any(matches(pattern, package.name) for pattern in patterns)

    if "upgradable" in call.options:
        found = []
    elif "installed" in call.options:
        found = sorted(filter(is_named, call.memory.machine.packages.values()))
    elif any(map(has_magic, patterns)):
        found = await _matching(call, is_named)
    else:
        found = sorted({package for name in patterns if (package := index.find(call, name))})
    origin = index.indexes(call)[0]
    for package in found:
        await call.print(_listed(call, package, origin))
    return 0


async def _search(call: Call, operation: str) -> int:
    if not call.operands:
        raise _Error("You must give at least one search pattern")
    if call.program == "apt":
        await _steps(call, "Sorting", "Full Text Search")
    words, origin = [word.lower() for word in call.operands], index.indexes(call)[0]

    def is_found(package: Package) -> bool:
        text = f"^{package.name}$" + f" {package.summary}" * ("n" not in call.options)
        return all(word in text.lower() for word in words)

    for package in await _matching(call, is_found):
        long_form = f"{_listed(call, package, origin)}\n  {package.summary}\n"
        short_form = f"{package.name} - {package.summary}"
        await call.print(long_form if call.program == "apt" else short_form)
    return 0


async def _show(call: Call, operation: str) -> int:
    found = [package for name in call.operands if (package := index.find(call, name))]
    if not found and operation == "show":
        raise _Error("No packages found")
    for package in found:
        await call.print(*(_policy if operation == "policy" else _description)(call, package))
    return 0


def _description(call: Call, package: Package) -> list[str]:
    fields = index.index_fields(call, package.name) or fields_of(status_paragraph(package))
    fields.pop("Status", None)
    if call.program == "apt":
        first = {name: fields[name] for name in _SHOWN_FIRST if name in fields}
        fields = first | {name: each for name, each in fields.items() if name not in _NOT_SHOWN}
        fields["Installed-Size"] = _size(package.installed_kb * 1024)
        fields["Download-Size"] = _size(package.archive_bytes)
        fields["APT-Sources"] = f"{_source(call, package)} Packages"
        fields["Description"] = fields.pop("Description", "")
    return [*(f"{name}: {value}" for name, value in fields.items()), ""]


def _policy(call: Call, package: Package) -> list[str]:
    is_installed = package.name in call.memory.machine.packages
    return [
        f"{package.name}:",
        f"  Installed: {package.version if is_installed else '(none)'}",
        f"  Candidate: {package.version}",
        "  Version table:",
        f" {'***' if is_installed else '   '} {package.version} 500",
        f"        500 {_source(call, package)} Packages",
        *[f"        100 {DPKG_STATUS}"] * is_installed,
    ]


_SHOWN_FIRST = ("Package", "Version", "Priority", "Essential", "Section", "Source", "Maintainer")
_NOT_SHOWN = {
    "Architecture",
    "Multi-Arch",
    "Description-md5",
    "Filename",
    "Size",
    "MD5sum",
    "SHA256",
}
_Operations = dict[str, Callable[[Call, str], Awaitable[int]]]
_RECOMMENDS = {"gcc": "libc6-dev", "gcc-12": "libc6-dev"}  # without which it cannot link
_CACHE_STEPS = ("Building dependency tree", "Reading state information")
_CHANGES: _Operations = {
    "update": _update,
    **dict.fromkeys(("install", "reinstall"), _install),
    **dict.fromkeys(("remove", "purge", "autoremove", "autopurge"), _remove),
    **dict.fromkeys(("upgrade", "dist-upgrade", "full-upgrade"), _upgrade),
    **dict.fromkeys(("clean", "autoclean"), _clean),
}
_QUERIES: _Operations = {"list": _list_packages, "search": _search, "show": _show, "policy": _show}
_LEFT_TO_OTHERS = {
    *("help", "moo", "source", "build-dep", "download", "changelog", "check", "edit-sources"),
    *("depends", "rdepends", "showpkg", "madison", "pkgnames", "stats"),
}
