"""apt, apt-get and apt-cache. The mirror seems reachable, as through a company's proxy."""

import asyncio
import textwrap
from collections.abc import Awaitable, Callable, Iterable

from shellgames.memory.packages import Package
from shellgames.personas.listing import catalogue, with_dependencies
from shellgames.posix.errors import Unsupported, UsageError
from shellgames.posix.globbing import matches
from shellgames.posix.options import Grammar
from shellgames.programs.accounts.asking import ask
from shellgames.programs.call import Call
from shellgames.programs.packages import changes
from shellgames.programs.packages.dpkg import control_fields
from shellgames.programs.packages.owners import package_version
from shellgames.programs.registry import program

APT_FAILURE = 100
FETCH_S = 0.3
MIRROR = "http://deb.debian.org/debian"
SOURCE = f"{MIRROR} bookworm/main amd64"
_GRAMMAR = Grammar(
    "y|yes|assume-yes force-yes assume-no q|quiet=? s|simulate|dry-run|just-print f|fix-broken "
    "m|fix-missing|ignore-missing no-install-recommends no-install-suggests install-recommends "
    "reinstall purge auto-remove|autoremove allow-unauthenticated allow-downgrades only-upgrade "
    "allow-change-held-packages allow-releaseinfo-change o|option= t|target-release= installed "
    "upgradable|upgradeable a|all-versions n|names-only u V v|version",
    lacks="h d|download-only manual-installed",
)


class _Error(Exception):
    """Its arguments are the lines that apt prints after `E:`."""


@program("apt", "apt-get", "apt-cache", hint="")
async def apt(call: Call) -> int:
    try:
        call.options, words = _GRAMMAR.parse(call.arguments)
    except UsageError as error:
        return _report(call, _Error(_bad_option(error.message.split("'")[1])))
    if "v" in call.options:
        await call.print(f"apt {package_version(call.memory.machine, 'apt')} (amd64)")
        return 0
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
    await _tell(
        call,
        f"Hit:1 {MIRROR} bookworm InRelease",
        f"Hit:2 {MIRROR} bookworm-updates InRelease",
        "Hit:3 http://security.debian.org/debian-security bookworm-security InRelease",
    )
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
    found = {word: changes.available(call, word.partition("=")[0]) for word in call.operands}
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
    named, installed = _named(call), call.memory.machine.packages
    for package in (each for each in named if each.name in installed):
        await _tell(call, f"{package.name} is already the newest version ({package.version}).")
    wanted = with_dependencies([each.name for each in named if each.name in catalogue()], installed)
    wanted += [each for each in named if each.name not in installed and each not in wanted]
    extra = [each.name for each in wanted if each not in named]
    await _tell(
        call,
        *_list(call, "The following additional packages will be installed:", extra),
        *_list(call, "The following NEW packages will be installed:", (p.name for p in wanted)),
        _tally(len(wanted), 0),
    )
    if "s" in call.options or not wanted:
        origin = "({0.version} Debian:12/oldstable [{0.architecture}])"
        await call.print(
            *(f"{v} {p.name} {origin.format(p)}" for v in ("Inst", "Conf") for p in wanted)
        )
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
    await asyncio.sleep(FETCH_S)
    for number, (package, size) in enumerate(zip(wanted, sizes, strict=True), start=1):
        what = f"{package.name} {package.architecture} {package.version}"
        await _tell(call, f"Get:{number} {SOURCE} {what} [{_size(size)}]")
    await _tell(call, f"Fetched {_size(sum(sizes))} in 0s ({_size(sum(sizes) / FETCH_S)}/s)")
    await changes.install(call, wanted)
    return 0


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
    await changes.remove(call, doomed)
    return 0


def _known(call: Call) -> list[Package]:
    return sorted({**catalogue(), **call.memory.machine.packages}.values())


def _listed(call: Call, package: Package) -> str:
    now, note = (
        (",now", " [installed]") if package.name in call.memory.machine.packages else ("", "")
    )
    return f"{package.name}/oldstable{now} {package.version} {package.architecture}{note}"


async def _list_packages(call: Call, operation: str) -> int:
    await _steps(call, "Listing")
    installed = call.memory.machine.packages
    for package in _known(call) if "upgradable" not in call.options else ():
        is_named = any(matches(pattern, package.name) for pattern in call.operands or ["*"])
        if is_named and ("installed" not in call.options or package.name in installed):
            await call.print(_listed(call, package))
        await call.checkpoint()
    return 0


async def _search(call: Call, operation: str) -> int:
    if not call.operands:
        raise _Error("You must give at least one search pattern")
    if call.program == "apt":
        await _steps(call, "Sorting", "Full Text Search")
    for package in _known(call):
        text = f"{package.name} - {package.summary}"
        if all(word.lower().strip("^$") in text.lower() for word in call.operands):
            long_form = f"{_listed(call, package)}\n  {package.summary}\n"
            await call.print(long_form if call.program == "apt" else text)
    return 0


async def _show(call: Call, operation: str) -> int:
    found = [package for name in call.operands if (package := changes.available(call, name))]
    if not found and operation == "show":
        raise _Error("No packages found")
    for package in found:
        is_installed = package.name in call.memory.machine.packages
        lines = (
            _policy(package, is_installed)
            if operation == "policy"
            else [*control_fields(package), ""]
        )
        await call.print(*lines)
    return 0


def _policy(package: Package, is_installed: bool) -> list[str]:
    return [
        f"{package.name}:",
        f"  Installed: {package.version if is_installed else '(none)'}",
        f"  Candidate: {package.version}",
        "  Version table:",
        f" {'***' if is_installed else '   '} {package.version} 500",
        f"        500 {SOURCE} Packages",
        *["        100 /var/lib/dpkg/status"] * is_installed,
    ]


_Operations = dict[str, Callable[[Call, str], Awaitable[int]]]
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
