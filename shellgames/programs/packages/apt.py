"""apt, apt-get and apt-cache. The mirror seems reachable, as through a company's proxy."""

import asyncio
import textwrap
from collections.abc import Iterable
from urllib.parse import quote

from shellgames.memory.packages import Package
from shellgames.personas.packages import on_offer
from shellgames.posix.errors import Unsupported, UsageError
from shellgames.posix.globbing import matches
from shellgames.posix.options import Grammar
from shellgames.programs.accounts.asking import ask
from shellgames.programs.call import Call
from shellgames.programs.packages import changes, index, marks
from shellgames.programs.packages.apt_output import (
    APT_FAILURE,
    CACHE_STEPS,
    AptError,
    report,
    size_text,
    source_text,
    steps,
    tell,
)
from shellgames.programs.packages.apt_queries import QUERIES, Operations
from shellgames.programs.registry import program

FETCH_S = 0.3
_REFUSED = "403  Forbidden"
_GRAMMAR = Grammar(
    "y|yes|assume-yes force-yes assume-no q|quiet=? s|simulate|dry-run|just-print f|fix-broken "
    "m|fix-missing|ignore-missing no-install-recommends no-install-suggests install-recommends "
    "reinstall purge auto-remove|autoremove allow-unauthenticated allow-downgrades only-upgrade "
    "allow-change-held-packages allow-releaseinfo-change o|option= t|target-release= installed "
    "upgradable|upgradeable a|all-versions n|names-only u V manual-installed "
    "no-upgrade with-new-pkgs no-remove allow-remove-essential show-progress full recurse "
    "print-uris no-recommends no-suggests no-conflicts no-breaks no-replaces no-enhances",
    lacks="h v d|download-only",
)


@program("apt", "apt-get", "apt-cache", hint="")
async def apt(call: Call) -> int:
    try:
        call.options, words = _GRAMMAR.parse(call.arguments)
    except UsageError as error:
        return report(call, AptError(_bad_option(error.message.split("'")[1])))
    if not words or words[0] in _LEFT_TO_OTHERS:
        raise Unsupported("Invalid operation")
    if call.program == "apt" and not call.stdout.is_terminal:
        warning = "apt does not have a stable CLI interface. Use with caution in scripts."
        call.write_error(f"\nWARNING: {warning}\n\n")
    operations = {"apt-get": _CHANGES, "apt-cache": QUERIES}.get(call.program, _CHANGES | QUERIES)
    call.operands = words[1 : changes.NAMES_PER_RUN]
    try:
        if words[0] not in operations:
            raise AptError(f"Invalid operation {words[0]}")
        return await operations[words[0]](call, words[0])
    except AptError as error:
        return report(call, error)


def _bad_option(option: str) -> str:
    problem = "is not understood in combination with the other options"
    if option.startswith("--"):
        return f"Command line option {option} {problem}"
    return f"Command line option '{option}' [from -{option}] {problem}."


async def _open_cache(call: Call) -> None:
    if call.files.credentials.uid and "s" not in call.options:
        lock = "/var/lib/dpkg/lock-frontend"
        raise AptError(
            f"Could not open lock file {lock} - open (13: Permission denied)",
            f"Unable to acquire the dpkg frontend lock ({lock}), are you root?",
        )
    await steps(call, "Reading package lists", *CACHE_STEPS)


async def _update(call: Call, operation: str) -> int:
    if call.files.credentials.uid:
        await steps(call, "Reading package lists")
        raise AptError(
            "Could not open lock file /var/lib/apt/lists/lock - open (13: Permission denied)",
            "Unable to lock directory /var/lib/apt/lists/",
        )
    await asyncio.sleep(FETCH_S)
    releases = dict.fromkeys(f"{each.mirror} {each.suite}" for each in index.sources(call))
    await tell(call, *(f"Hit:{n} {each} InRelease" for n, each in enumerate(releases, start=1)))
    await steps(call, "Reading package lists")
    if call.program == "apt":
        await steps(call, *CACHE_STEPS)
        await call.print("All packages are up to date.")
    return 0


async def _upgrade(call: Call, operation: str) -> int:
    await _open_cache(call)
    await steps(call, "Calculating upgrade")
    await tell(call, _tally(0, 0))
    return 0


async def _clean(call: Call, operation: str) -> int:
    return 0


def _tally(installed: int, removed: int) -> str:
    return f"0 upgraded, {installed} newly installed, {removed} to remove and 0 not upgraded."


def _named(call: Call) -> list[Package]:
    found = {word: index.find(call, word.partition("=")[0]) for word in call.operands}
    if unknown := [word for word, package in found.items() if package is None]:
        raise AptError(*(f"Unable to locate package {word}" for word in unknown))
    for word, package in found.items():
        if (
            package
            and (version := word.partition("=")[2])
            and not matches(version, package.version)
        ):
            raise AptError(f"Version '{version}' for '{package.name}' was not found")
    return [*dict.fromkeys(filter(None, found.values()))]


def _list(call: Call, heading: str, names: Iterable[str]) -> list[str]:
    terminal = call.process.terminal
    width = max(terminal.columns if terminal and call.stdout.is_terminal else 80, 20)
    lines = textwrap.wrap(" ".join(sorted(names)), width - 3, break_on_hyphens=False)
    return [heading, *(f"  {line}" for line in lines)] if lines else []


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
    is_again = operation == "reinstall" or "reinstall" in call.options
    if is_again and named and all(each.name in installed for each in named):
        return await _reinstall(call, named)
    for package in (each for each in named if each.name in installed):
        await tell(call, f"{package.name} is already the newest version ({package.version}).")
    wanted = await index.with_needed(call, named)
    if "no-install-recommends" not in call.options:
        wanted = await index.with_needed(call, [*named, *index.recommended(call, wanted)])
    extra = [each.name for each in wanted if each not in named]
    await tell(
        call,
        *_list(call, "The following additional packages will be installed:", extra),
        *_list(call, "The following NEW packages will be installed:", (p.name for p in wanted)),
        _tally(len(wanted), 0),
    )
    if "print-uris" in call.options:
        await call.print(
            *(f"'{_url(call, p)}' {changes.archive_name(p)} {p.archive_bytes}" for p in wanted)
        )
        return 0
    if "s" in call.options or not wanted:
        plan = [
            f"{p.name} ({p.version} {index.origin_of(call, p.name).label} [{p.architecture}])"
            for p in wanted
        ]
        await call.print(*(f"{verb} {each}" for verb in ("Inst", "Conf") for each in plan))
        return 0
    sizes = [each.archive_bytes or each.installed_kb * 311 for each in wanted]
    growth = size_text(sum(each.installed_kb for each in wanted) * 1024)
    await tell(
        call,
        f"Need to get {size_text(sum(sizes))} of archives.",
        f"After this operation, {growth} of additional disk space will be used.",
    )
    if extra and not await _confirmed(call):
        return 1
    await _fetch(call, wanted, sizes)
    await changes.install(call, wanted)
    marks.set_automatic(call, marks.automatic(call).union(extra))
    return 0


async def _reinstall(call: Call, named: list[Package]) -> int:
    sizes = [int(index.index_fields(call, each.name).get("Size", 0)) for each in named]
    await tell(call, _tally(0, 0).replace(" 0 to", f" {len(named)} reinstalled, 0 to"))
    if "s" not in call.options:
        await tell(call, f"Need to get {size_text(sum(sizes))} of archives.")
        await tell(call, "After this operation, 0 B of additional disk space will be used.")
        await _fetch(call, named, sizes)
        await changes.install(call, named)
    return 0


async def _fetch(call: Call, wanted: list[Package], sizes: list[int]) -> None:
    """What was not fetched with the image seems to be refused, as by a company's proxy."""
    await asyncio.sleep(FETCH_S)
    at_hand, fetched, failures = on_offer(call.memory.machine), 0, []
    for number, (package, size) in enumerate(zip(wanted, sizes, strict=True), start=1):
        if package.name in at_hand:
            fetched += size
            await tell(call, f"Get:{number} {_archive(call, package)} [{size_text(size)}]")
        else:
            failures.append(await _refused(call, number, package))
    if fetched:
        await tell(call, f"Fetched {size_text(fetched)} in 0s ({size_text(fetched / FETCH_S)}/s)")
    if failures:
        advice = "maybe run apt-get update or try with --fix-missing?"
        raise AptError(*failures, f"Unable to fetch some archives, {advice}")


def _archive(call: Call, package: Package) -> str:
    return f"{source_text(call, package)} {package.name} {package.architecture} {package.version}"


async def _refused(call: Call, number: int, package: Package) -> str:
    await tell(call, f"Err:{number} {_archive(call, package)}", f"  {_REFUSED}")
    return f"Failed to fetch {_url(call, package)}  {_REFUSED}"


def _url(call: Call, package: Package) -> str:
    file = quote(index.index_fields(call, package.name).get("Filename", "")).lower()
    return f"{index.origin_of(call, package.name).mirror}/{file}"


async def _remove(call: Call, operation: str) -> int:
    await _open_cache(call)
    named = _named(call)
    for package in (each for each in named if each.name not in call.memory.machine.packages):
        await tell(call, f"Package '{package.name}' is not installed, so not removed")
    doomed = changes.dependants(call, (each.name for each in named))
    mark = "*" if "purge" in operation or "purge" in call.options else ""
    essential = [each.name for each in doomed if each.essential]
    warning = (
        "WARNING: The following essential packages will be removed.\n"
        "This should NOT be done unless you know exactly what you are doing!"
    )
    await tell(
        call,
        *_list(call, "The following packages will be REMOVED:", (p.name + mark for p in doomed)),
        *_list(call, warning, essential),
        _tally(0, len(doomed)),
    )
    if "s" in call.options or not doomed:
        await call.print(*(f"{'Purg' if mark else 'Remv'} {p.name} [{p.version}]" for p in doomed))
        return 0
    freed = size_text(sum(each.installed_kb for each in doomed) * 1024)
    await tell(call, f"After this operation, {freed} disk space will be freed.")
    if essential:
        raise AptError(
            "Removing essential system-critical packages is not permitted. "
            "This might break the system."
        )
    if not await _confirmed(call):
        return 1
    await changes.remove(call, doomed, purge=bool(mark))
    return 0


async def _check(call: Call, operation: str) -> int:
    await _open_cache(call)
    return 0


async def _need_sources(call: Call, operation: str) -> int:
    await steps(call, "Reading package lists")
    return await QUERIES["showsrc"](call, operation)


async def _download(call: Call, operation: str) -> int:
    """The image has the packages' files but not their archives, so the proxy refuses."""
    if not (named := _named(call)):
        raise AptError("No packages found")
    await asyncio.sleep(FETCH_S)
    raise AptError(*[await _refused(call, n, each) for n, each in enumerate(named, start=1)])


_CHANGES: Operations = {
    "update": _update,
    "check": _check,
    **dict.fromkeys(("install", "reinstall"), _install),
    **dict.fromkeys(("remove", "purge", "autoremove", "autopurge"), _remove),
    **dict.fromkeys(("upgrade", "dist-upgrade", "full-upgrade"), _upgrade),
    **dict.fromkeys(("clean", "autoclean"), _clean),
    **dict.fromkeys(("source", "build-dep"), _need_sources),
    **dict.fromkeys(("download", "changelog"), _download),
}
_LEFT_TO_OTHERS = {"help", "moo", "edit-sources", "stats"}
