"""mkdir, touch, mkfifo, mknod and mktemp."""

import errno
import itertools
import os
import re
import secrets
import stat
import string
import time

from shellgames.memory.inode import os_error
from shellgames.posix.dates import local_zone, parse_date, parse_stamp
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly, quoted
from shellgames.programs.call import Call
from shellgames.programs.files.common import join, parents_of, require_operands
from shellgames.programs.files.modes import Mode
from shellgames.programs.formats import choose
from shellgames.programs.registry import program

_NAME_CHARACTERS = string.ascii_letters + string.digits
_NAME_ATTEMPTS = 100


@program("mkdir", options="m|mode= p|parents v|verbose Z|context=?", files_only=True)
async def mkdir(call: Call) -> int:
    require_operands(call)
    mode = None
    if (text := call.options.get("m")) is not None and not (mode := Mode.parse(text)):
        raise Failure(f"invalid mode {curly(text)}")
    for path in call.operands:
        made = await make_directory(call, path, parents="p" in call.options)
        if made and mode:
            start = 0o777 | call.files.stat(path).mode & stat.S_ISGID
            bits = mode.apply(start, directory=True, umask=call.files.umask)
            if bits & ~0o777:  # then others may write only if the mode says so itself
                bits &= ~0o022 | mode.apply(0, directory=True, umask=call.files.umask)
            call.files.chmod(path, bits)
    return call.status


async def make_directory(call: Call, path: str, *, parents: bool) -> bool:
    """Make a directory as `mkdir` and `install` do, with their messages. True if it is new."""
    verb = "created" if call.program == "mkdir" else "creating"
    made = False
    for prefix in itertools.chain(parents_of(path) if parents else (), [path]):
        await call.checkpoint()
        if parents and call.files.is_directory(prefix):
            made = False
            continue
        try:
            if prefix != path and call.files.probe(prefix):
                raise os_error(errno.ENOTDIR)
            call.files.make_directory(prefix)
            if prefix != path and call.files.umask & 0o300:  # or the next could not be made in it
                call.files.chmod(prefix, call.files.stat(prefix).permissions | 0o300)
        except OSError as error:
            call.fail(f"cannot create directory {curly(prefix)}: {error.strerror}")
            return False
        made = True
        if "v" in call.options:
            await call.print(f"{call.name}: {verb} directory {quoted(prefix)}")
    return made


@program(
    "touch",
    options="a c|no-create d|date= f h|no-dereference m r|reference= t= time=",
    files_only=True,
)
async def touch(call: Call) -> int:
    times = _wanted_times(call)
    if not call.operands:
        raise UsageError("missing file operand")
    follow = "h" not in call.options
    for path in call.operands:
        await call.checkpoint()
        if path == "-" or ("c" in call.options and not call.files.probe(path, follow=follow)):
            continue
        refusal = None
        try:
            inode = call.files.probe(path)
            # Opening would log the file as written, and its owner needs no more than the times.
            is_own = inode and not inode.flags and call.files.credentials.uid in (0, inode.uid)
            if follow and not is_own:
                call.files.open(path, os.O_WRONLY | os.O_CREAT)
        except OSError as error:
            refusal = None if error.errno == errno.EISDIR else error
        try:
            if times:
                call.files.set_times(path, *times, follow=follow)
            else:
                call.files.touch(path, follow=follow)
        except OSError as error:
            action = "cannot touch" if refusal else "setting times of"
            call.fail(f"{action} {quoted(path)}: {(refusal or error).strerror}")
    return call.status


def _wanted_times(call: Call) -> tuple[float | None, float | None] | None:
    """Return the access and modification time to set, or None for a plain touch."""
    options, zone = call.options, local_zone(call.environ)
    chosen = {key for key in "am" if key in options}
    for word in options.all("time"):
        chosen.add(choose(word, "--time", "atime|access|use mtime|modify")[0])
    if "t" in options and ("d" in options or "r" in options):
        raise UsageError("cannot specify times from more than one source")
    if len(chosen) != 1 and not options.last_of("t", "d", "r"):
        return None
    bases = [time.time()] * 2
    if (reference := options.get("r")) is not None:
        try:
            inode = call.files.stat(reference, follow="h" not in options)
        except OSError as error:
            subject = f"failed to get attributes of {quoted(reference)}"
            raise Failure(f"{subject}: {error.strerror}") from None
        bases = [inode.atime, inode.mtime]
    times: list[float | None] = [*bases]
    if key := options.last_of("t", "d"):
        parse = parse_stamp if key == "t" else parse_date
        times = [parse(options.get(key, ""), base, zone) for base in bases]
        if None in times:
            raise Failure(f"invalid date format {curly(options.get(key, ''))}")
    return None if chosen == {"m"} else times[0], None if chosen == {"a"} else times[1]


def _node_mode(call: Call) -> int:
    if (text := call.options.get("m")) is None:
        return 0o666
    if not (mode := Mode.parse(text)):
        raise Failure("invalid mode")
    bits = mode.apply(0o666, umask=call.files.umask)
    if bits & ~0o777:
        raise Failure("mode must specify only file permission bits")
    call.files.umask = 0
    return bits


@program("mkfifo", options="m|mode= Z|context=?", files_only=True)
async def mkfifo(call: Call) -> int:
    require_operands(call)
    mode = _node_mode(call)
    for path in call.operands:
        with call.reporting("cannot create fifo {}", path):
            call.files.make_node(path, stat.S_IFIFO | mode)
        await call.checkpoint()
    return call.status


@program("mknod", options="m|mode= Z|context=?", files_only=True)
async def mknod(call: Call) -> int:
    mode, operands = _node_mode(call), call.operands
    count = 2 if len(operands) < 2 or operands[1].startswith("p") else 4
    try:
        path, kind, *numbers = require_operands(call, count, count)
    except UsageError as error:
        notes = {
            (4, 2): "\nSpecial files require major and minor device numbers.",
            (2, 4): "\nFifos do not have major and minor device numbers.",
        }
        raise UsageError(error.message + notes.get((count, len(operands)), "")) from None
    types = {"p": stat.S_IFIFO, "b": stat.S_IFBLK, "c": stat.S_IFCHR, "u": stat.S_IFCHR}
    if kind[:1] not in types:
        raise UsageError(f"invalid device type {curly(kind)}")
    for which, number in zip(("major", "minor"), numbers, strict=False):
        if not re.fullmatch("[0-9]{1,6}", number):
            raise Failure(f"invalid {which} device number {curly(number)}")
    device = os.makedev(int(numbers[0]), int(numbers[1])) if numbers else 0
    with call.reporting("{}", path):
        call.files.make_node(path, types[kind[0]] | mode, device)
    return call.status


@program("mktemp", options="d|directory u|dry-run q|quiet suffix= p=|tmpdir=? t", files_only=True)
async def mktemp(call: Call) -> int:
    head, count, suffix = _template(call)
    for attempts_left in reversed(range(_NAME_ATTEMPTS)):
        path = head + "".join(secrets.choice(_NAME_CHARACTERS) for _ in range(count)) + suffix
        try:
            if "u" not in call.options and "d" in call.options:
                call.files.make_directory(path, 0o700)
            elif "u" not in call.options:
                call.files.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            break
        except OSError as error:
            if error.errno == errno.EEXIST and attempts_left:
                continue
            kind = "directory" if "d" in call.options else "file"
            subject = f"failed to create {kind} via template {curly(head + 'X' * count + suffix)}"
            raise Failure("" if "q" in call.options else f"{subject}: {error.strerror}") from None
    await call.print(path)
    return 0


def _template(call: Call) -> tuple[str, int, str]:
    """Return what comes before the Xs, how many they are, and what follows."""
    options = call.options
    if len(call.operands) > 1:
        raise UsageError("too many templates")
    template = call.operands[0] if call.operands else "tmp.XXXXXXXXXX"
    if "suffix" in options and not template.endswith("X"):
        raise Failure(f"with --suffix, template {curly(template)} must end in X")
    stem = template[: template.rfind("X") + 1]
    head, suffix = stem.rstrip("X"), options.get("suffix", template[len(stem) :] if stem else "")
    if "/" in suffix:
        raise Failure(f"invalid suffix {curly(suffix)}, contains directory separator")
    if len(stem) - len(head) < 3:
        raise Failure(f"too few X's in template {curly(template + options.get('suffix', ''))}")
    count, directory = min(len(stem) - len(head), 4096), call.environ.get("TMPDIR")
    if "t" in options:
        if "/" in template:
            raise Failure(f"invalid template, {curly(template)}, contains directory separator")
        head = join(directory or options.get("p") or "/tmp", head)
    elif "p" in options or not call.operands:
        if template.startswith("/"):
            reason = "with --tmpdir, it may not be absolute"
            raise Failure(f"invalid template, {curly(template)}; {reason}")
        head = join(options.get("p") or directory or "/tmp", head)
    return head, count, suffix
