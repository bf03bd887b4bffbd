"""Recording what each program says about itself: help, version, usage and unknown options.

A run is kept only if it would print the same on any machine. Most options mean something else to
some program (`df -h`, `ls -v`), and a bare run may describe the jail, so the output decides: it
must read like usage or name a version, and show nothing of the machine that does the building.
"""

import contextlib
import functools
import os
import queue
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from shellgames.images.jail import Jail
from shellgames.images.progress import step
from shellgames.images.recordings import (
    OWN_NAME,
    UNKNOWN_LONG,
    UNKNOWN_SHORT,
    RecordedProgram,
    Recording,
)

VERSION = 1  # raise it when what is recorded changes
# How long a program may wait for something. A busy machine does not count against it.
HELP_S = 3
OTHER_S = 0.4  # a daemon takes a bare run as the order to start
MOST_JAILS = 8
_HOSTNAME = "recording-jail"
_USAGE = re.compile(
    rb"usage|--help|-h\b.{0,12}(help|inform)|missing (\w+ )?(operand|argument)|syntax:"
    rb"|(unknown|invalid|illegal|unrecogni[sz]ed|bad|unsupported)[\w -]{0,15} (option|flag|switch)"
    rb"|^\s*options:|^\s+--?\w.*\n\s+--?\w",
    re.IGNORECASE | re.MULTILINE,
)
_OF_THE_JAIL = re.compile(
    rb"No such file or directory|Read-only file system|Operation not permitted|Permission denied"
    rb"|not been booted|Failed to connect|no new privileges|must be setuid|is /proc mounted"
    rb"|setresuid|changing ownership|"
    rb"Traceback \(most|error while loading shared|Can't locate \S+ in @INC",
)
# Further questions whose answer depends on the program alone.
_ALSO = {
    "curl": ("--help all",),
    "dpkg": ("--force-help",),
    "git": ("help", "version", "help -g", "--exec-path"),
    "iconv": ("-l", "--list"),
    "openssl": ("version", "version -v", "version -d", "ciphers", "ciphers -v", "list -commands"),
    "perl": ("-V",),
    "php": ("-m", "--ini"),
    "ps": ("--help all", "--help simple"),
    "ssh": ("-Q cipher", "-Q kex", "-Q key", "-Q mac"),
    "systemd-analyze": ("exit-status",),
    **dict.fromkeys(("gcc", "cc", "g++"), ("-v", "-dumpversion", "-dumpmachine")),
}


class Target(NamedTuple):
    path: str
    identity: str
    is_script: bool
    version: str  # upstream's, or "" if the program has no package
    is_slow: bool = False  # it takes long to start, so it is asked only for its help and version

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


_Run = Callable[[list[str], float], Recording | None]


def record(root: Path, targets: Iterable[Target]) -> dict[str, RecordedProgram]:
    """Return the recordings by name. BusyBox adds `busybox APPLET`, and bash `bash help`."""
    jobs: queue.SimpleQueue[Target] = queue.SimpleQueue()
    for target in sorted(targets, key=lambda each: (each.name != "busybox", not each.is_script)):
        jobs.put(target)
    recorded: dict[str, RecordedProgram] = {}
    if jobs.empty():
        return recorded

    def work(advance: Callable[[], object]) -> None:
        jail = Jail(root, writable=False, hostname=_HOSTNAME)
        with contextlib.closing(jail), contextlib.suppress(queue.Empty):
            while True:
                recorded.update(_record(jail, jobs.get_nowait()))
                advance()

    count = min(len(os.sched_getaffinity(0)) + 2, MOST_JAILS)  # some runs only wait
    pool = ThreadPoolExecutor(count)
    with step("Recording programs", jobs.qsize(), " programs") as bar:
        try:
            for _ in pool.map(work, [bar.update] * count):
                pass
        finally:
            with contextlib.suppress(queue.Empty):
                while True:
                    jobs.get_nowait()
            pool.shutdown()
    return recorded


def _record(jail: Jail, target: Target) -> Iterator[tuple[str, RecordedProgram]]:
    spelled = OWN_NAME.format(target.path.removeprefix("/usr/"))
    spelled = spelled if target.path.startswith("/usr/") else f"/.{target.path}"

    def run(words: list[str], seconds: float) -> Recording | None:
        recording = _run(jail, spelled, [spelled, *words], seconds)
        if recording and b"/./" in _text(recording).replace(spelled.encode(), b""):
            name = target.path if target.is_script else target.name  # it prints its directory
            return _run(jail, target.path, [name, *words], seconds)
        return recording

    def program(runs: Mapping[str, Recording]) -> RecordedProgram:
        return RecordedProgram(target.identity, spelled, target.is_script, runs)

    runs = _about_itself(run, target)
    if target.name == "busybox":
        runs |= _all_of(run, [[], ["--list"], ["--list-full"]])
        for applet in runs["--list"].stdout.decode().split() if "--list" in runs else ():
            yield f"busybox {applet}", program(_applet_usage(run, applet))
    elif target.name == "bash":
        yield "bash help", program(_bash_help(jail, target.path))
    yield target.name, program(runs)


def _run(jail: Jail, path: str, argv: list[str], seconds: float) -> Recording | None:
    stdout, stderr, status, has_read = jail.run(path, argv, seconds)
    if status is None or has_read or _host_facts().search(stdout + stderr):
        return None
    return Recording(stdout, stderr, status)


@functools.cache
def _host_facts() -> re.Pattern[bytes]:
    host, now = os.uname(), time.gmtime()
    today = [time.strftime(form, now) for form in ("%Y-%m-%d", "%y%m%d ", "%b %e %H:", "%Y/%m/%d")]
    facts = [
        _HOSTNAME,
        host.release,
        host.version,
        *today,
        "AT_PLATFORM",
        "CPUINFO",
        "physical pagefaults",
    ]
    seconds = rb"\b%d\d{5}\b" % (time.time() // 10**5)
    return re.compile(b"|".join([seconds, *(re.escape(each.encode()) for each in facts)]))


def _about_itself(run: _Run, target: Target) -> dict[str, Recording]:
    runs: dict[str, Recording] = {}

    def keep(word: str, is_fit: Callable[[Recording], object], seconds: float = OTHER_S) -> None:
        recording = run(word.split(" ") if word else [], seconds)
        if recording and is_fit(recording):
            runs[word] = recording

    def is_version(recording: Recording) -> bool:
        text = _text(recording)
        names_it = len(target.version) > 2 and target.version.encode() in text[:200]
        return _is_usage(recording) or recording == runs.get("--version") or names_it

    keep("--help", _is_help, HELP_S)
    keep(
        "--version", lambda each: _is_usage(each) or _is_version(each), HELP_S if runs else OTHER_S
    )
    if target.is_slow:
        return runs
    if "--help" in runs:
        keep("", lambda each: _is_usage(each) or (each == runs["--help"] and _text(each)))
        keep(UNKNOWN_LONG, lambda each: _is_usage(each) or _is_refusal(each))
    if UNKNOWN_LONG in runs and not target.is_script:
        keep(UNKNOWN_SHORT, _is_usage)
    help_text = _text(runs["--help"]) if "--help" in runs else b""
    for word in ("-h", "-V", "-v"):  # scripts start slowly, so those are only asked what they know
        if not target.is_script or re.search(rb"%b\b.*(elp|ersion)" % word.encode(), help_text):
            keep(word, _is_usage if word == "-h" else is_version)
    for word in ("help", "version", "-help", "-version"):
        if re.search(rb"^\s*(or: +\S+ )?%b\b" % word.encode(), help_text, re.MULTILINE):
            keep(word, _is_help if "help" in word else _is_version)
    for words in _ALSO.get(target.name, ()):
        keep(words, _is_sound, HELP_S)
    return runs


def _applet_usage(run: _Run, applet: str) -> dict[str, Recording]:
    runs = {word: run([applet, word], OTHER_S) for word in ("--help", UNKNOWN_LONG, UNKNOWN_SHORT)}
    usage = {word: each for word, each in runs.items() if each and b"Usage: " in each.stderr}
    # One that needs an operand has it outside of brackets. The others would just run.
    synopsis = re.search(rb"Usage: \S+(.*)", usage["--help"].stderr) if "--help" in usage else None
    if synopsis and re.search(rb"\w", re.sub(rb"\[[^][]*(\[[^]]*][^][]*)*]", b"", synopsis[1])):
        bare = run([applet], OTHER_S)
        usage |= {"": bare} if bare and _is_usage(bare) else {}
    return usage


def _bash_help(jail: Jail, path: str) -> dict[str, Recording]:
    def run(words: list[str], seconds: float) -> Recording | None:
        return _run(jail, path, ["bash", "-c", 'help "$@"', "bash", *words], seconds)

    topics = _run(jail, path, ["bash", "-c", "compgen -A helptopic"], HELP_S)
    names = topics.stdout.decode().splitlines() if topics else []
    forms = [[*option, "--", name] for name in names for option in ([], ["-d"], ["-m"], ["-s"])]
    return _all_of(run, [[], *forms])


def _all_of(run: _Run, lines: Iterable[list[str]]) -> dict[str, Recording]:
    return {" ".join(words): each for words in lines if (each := run(words, HELP_S))}


def _text(recording: Recording) -> bytes:
    return recording.stdout + recording.stderr


def _is_sound(recording: Recording) -> bool:
    """Say whether the program got by without anything that the jail lacks."""
    return not _OF_THE_JAIL.search(recording.stderr[:400] + recording.stdout[:100])


def _is_usage(recording: Recording) -> bool:
    text = _text(recording)
    start = text if recording.status else b"\n".join(text.split(b"\n", 8)[:8])
    return _is_sound(recording) and bool(_USAGE.search(start))


def _is_help(recording: Recording) -> bool:
    """One that has no such option takes it for a name, and fails on every machine alike."""
    return _is_sound(recording) or bool(re.search(rb"--help\S*: No such", recording.stderr[:200]))


def _is_refusal(recording: Recording) -> bool:
    names_it = UNKNOWN_LONG[1:].encode() in recording.stderr
    return _is_sound(recording) and bool(recording.status) and names_it


def _is_version(recording: Recording) -> bool:
    """Or the refusal of a program that has no such option."""
    return _is_sound(recording) and bool(recording.status or re.search(rb"\d", _text(recording)))
