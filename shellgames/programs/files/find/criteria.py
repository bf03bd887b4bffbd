"""The primaries of find that ask something about a file."""

import operator
import os
import re
import stat
from collections.abc import Callable

from shellgames.posix.dates import local_zone, parse_date
from shellgames.posix.errors import Failure
from shellgames.posix.globbing import matches
from shellgames.posix.patterns import PatternError, compile_pattern
from shellgames.posix.quoting import curly
from shellgames.programs.files.find.state import DAY_S, Search, Test
from shellgames.programs.files.modes import Mode
from shellgames.programs.files.ownership import find_id
from shellgames.programs.files.status import mount_of
from shellgames.programs.files.walking import Entry
from shellgames.programs.formats import identity

TYPES = {
    "f": stat.S_IFREG,
    "d": stat.S_IFDIR,
    "l": stat.S_IFLNK,
    "p": stat.S_IFIFO,
    "s": stat.S_IFSOCK,
    "b": stat.S_IFBLK,
    "c": stat.S_IFCHR,
}
TIMES = {"a": "atime", "c": "ctime", "m": "mtime"}
_SIZE_UNITS = {"b": 512, "c": 1, "w": 2, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_COMPARISONS = {"+": operator.gt, "-": operator.lt, "": operator.eq}
_INTEGER = re.compile(r"([+-]?)\s*\+?([0-9]{1,20})")
_NUMBERS = {"-links": "links", "-inum": "number", "-uid": "uid", "-gid": "gid"}
_ACCESS = {"-readable": os.R_OK, "-writable": os.W_OK, "-executable": os.X_OK}


def plain_test(search: Search, name: str) -> Test | None:
    """Return the test of that name, if it is one that takes no argument."""
    files, accounts = search.call.files, search.call.memory.accounts
    if name in _ACCESS:
        return lambda entry: files.access(entry.path, _ACCESS[name])
    tests: dict[str, Test] = {
        "-true": lambda entry: True,
        "-false": lambda entry: False,
        "-empty": lambda entry: _is_empty(search, entry),
        "-nouser": lambda entry: not accounts.user(entry.inode.uid),
        "-nogroup": lambda entry: not accounts.group(entry.inode.gid),
    }
    return tests.get(name)


def _is_empty(search: Search, entry: Entry) -> bool:
    if not entry.inode.is_directory:
        return entry.inode.is_file and not entry.inode.size
    try:
        return not search.call.files.list(entry.path)
    except OSError as error:
        search.call.fail(f"{curly(entry.path)}: {error.strerror}")
        return False


def _invalid(name: str, text: str) -> Failure:
    return Failure(f"invalid argument `{text}' to `{name}'")


def _name(search: Search, name: str, pattern: str) -> Test:
    if "/" in pattern and pattern != "/":
        search.warn(
            f"{curly(name)} matches against basenames only, but the given pattern contains a "
            "directory separator (‘/’), thus the expression will evaluate to false all the time.  "
            f"Did you mean {curly(name.replace('name', 'wholename'))}?"
        )
    spelled = search.call.as_characters
    pattern = spelled(pattern)
    return lambda entry: matches(pattern, spelled(entry.name), ignore_case=name == "-iname")


def _path(search: Search, name: str, pattern: str) -> Test:
    fold = name.startswith("-i")
    roots = search.call.operands
    if pattern.endswith("/") and not any(
        matches(pattern, root, ignore_case=fold) for root in roots
    ):
        search.call.warn(
            f"warning: {name} {pattern} will not match anything because it ends with /."
        )
    return lambda entry: matches(pattern, entry.path, ignore_case=fold)


def _link_name(search: Search, name: str, pattern: str) -> Test:
    return lambda entry: (
        entry.inode.is_symlink
        and matches(pattern, entry.inode.target, ignore_case=name == "-ilname")
    )


def _regex(search: Search, name: str, source: str) -> Test:
    try:
        pattern = compile_pattern(source, search.syntax, ignore_case=name == "-iregex")
    except PatternError as error:
        raise Failure(f"failed to compile regular expression '{source}': {error}") from None
    return lambda entry: pattern.fullmatch(search.call.as_characters(entry.path))


def _type(search: Search, name: str, letters: str) -> Test:
    if not letters:
        raise Failure(f"Arguments to {name} should contain at least one letter")
    wanted = set()
    for index in range(0, len(letters), 2):
        letter, separator = letters[index], letters[index + 1 : index + 2]
        if letter not in TYPES:
            raise Failure(f"Unknown argument to {name}: {letter}")
        if TYPES[letter] in wanted:
            raise Failure(f"Duplicate file type '{letter}' in the argument list to {name}.")
        if separator not in ("", ","):
            raise Failure(f"Must separate multiple arguments to {name} using: ','")
        wanted.add(TYPES[letter])
    if letters.endswith(","):
        subject = f"Last file type in list argument to {name}"
        raise Failure(f"{subject} is missing, i.e., list is ending on: ','")
    if name == "-type":
        return lambda entry: stat.S_IFMT(entry.inode.mode) in wanted

    def other_type(entry: Entry) -> bool:
        inode = search.call.files.probe(entry.path, follow=search.follow != "L") or entry.inode
        return stat.S_IFMT(inode.mode) in wanted

    return other_type


def _number(search: Search, name: str, text: str) -> Test:
    if not (match := _INTEGER.fullmatch(text)):
        raise _invalid(name, text)
    compare, number = _COMPARISONS[match[1]], int(match[2])
    return lambda entry: compare(getattr(entry.inode, _NUMBERS[name]), number)


def _size(search: Search, name: str, text: str) -> Test:
    if not text:
        raise Failure("invalid null argument to -size")
    digits, letter = (text, "b") if text[-1].isdigit() else (text[:-1], text[-1])
    if letter not in _SIZE_UNITS:
        raise Failure(f"invalid -size type `{letter}'")
    if not (match := _INTEGER.fullmatch(digits)):
        raise Failure(f"Invalid argument `{text}' to -size")
    compare, number, unit = _COMPARISONS[match[1]], int(match[2]), _SIZE_UNITS[letter]
    return lambda entry: compare(-(-entry.inode.size // unit), number)


def _age(search: Search, name: str, text: str) -> Test:
    if not (match := re.fullmatch(r"([+-]?)[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)", text)):
        raise _invalid(name, text)
    sign, count = match[1], float(match[2])
    if name == "-used":
        compare = _COMPARISONS[sign]
        return lambda entry: (
            (delay := entry.inode.atime - entry.inode.ctime) > 0
            and compare(delay if sign else -(-delay // DAY_S) * DAY_S, count * DAY_S)
        )
    field, unit = TIMES[name[1]], 60 if name.endswith("min") else DAY_S
    limit = search.day_end - count * unit
    if unit == DAY_S:  # a part of a day is dropped, whereas a part of a minute counts as one
        limit -= 1 if sign == "-" else DAY_S
    if sign:
        outside = operator.lt if sign == "+" else operator.gt
        return lambda entry: outside(getattr(entry.inode, field), limit)
    return lambda entry: 0 < getattr(entry.inode, field) - limit <= unit


def _newer(search: Search, name: str, text: str) -> Test:
    own, other = tuple({"-newer": "mm", "-anewer": "am", "-cnewer": "cm"}.get(name, name[-2:]))
    if other == "t":
        limit = parse_date(text, search.now, local_zone(search.call.environ))
        if limit is None:
            raise Failure(f"I cannot figure out how to interpret {curly(text)} as a date or time")
    else:
        limit = getattr(search.reference(text), TIMES[other])
    return lambda entry: getattr(entry.inode, TIMES[own]) > limit


def _permissions(search: Search, name: str, text: str) -> Test:
    manner = text[:1] if text.startswith(("-", "/")) else ""
    mode = Mode.parse(text[len(manner) :])
    if not mode or re.match(r"\+[0-7]", text):
        raise Failure(f"invalid mode {curly(text)}")
    wanted = {directory: mode.apply(0, directory=directory) for directory in (False, True)}
    if manner == "/" and not wanted[True]:
        search.call.warn(
            f"warning: you have specified a mode pattern {text} (which is equivalent to /000). The "
            "meaning of -perm /000 has now been changed to be consistent with -perm -000; that "
            "is, while it used to match no files, it now matches all files."
        )

    def test(entry: Entry) -> bool:
        bits, has = wanted[entry.inode.is_directory], entry.inode.permissions
        if manner == "/":
            return not bits or bool(has & bits)
        return (has & bits if manner else has) == bits

    return test


def _owner(search: Search, name: str, text: str) -> Test:
    number = find_id(search.call, name[1:], text)
    if number is not None:
        return lambda entry: (entry.inode.uid if name == "-user" else entry.inode.gid) == number
    if not text:
        user = "The argument to -user should not be empty"
        raise Failure(
            user if name == "-user" else "argument to -group is empty, but should be a group name"
        )
    if name == "-user":
        raise Failure(f"{curly(text)} is not the name of a known user")
    message, suffix = (
        f"{curly(text)} is not the name of an existing group",
        text.lstrip("0123456789"),
    )
    if suffix != text:
        message += " and it does not look like a numeric group ID because it has the unexpected "
        message += f"suffix {curly(suffix)}"
    raise Failure(message)


def _same_file(search: Search, name: str, path: str) -> Test:
    wanted = identity(search.reference(path))
    return lambda entry: identity(entry.inode) == wanted


def _file_system(search: Search, name: str, kind: str) -> Test:
    return lambda entry: mount_of(search.call, entry.path).kind == kind


def _context(search: Search, name: str, pattern: str) -> Test:
    raise Failure("invalid predicate -context: SELinux is not enabled.")


_MAKERS: dict[str, Callable[[Search, str, str], Test]] = {
    "name iname": _name,
    "path ipath wholename iwholename": _path,
    "lname ilname": _link_name,
    "regex iregex": _regex,
    "type xtype": _type,
    "links inum uid gid": _number,
    "size": _size,
    "atime ctime mtime amin cmin mmin used": _age,
    "newer anewer cnewer " + " ".join(f"newer{x}{y}" for x in "acm" for y in "acmt"): _newer,
    "perm": _permissions,
    "user group": _owner,
    "samefile": _same_file,
    "fstype": _file_system,
    "context": _context,
}
TESTS_WITH_ARGUMENT = {
    f"-{name}": make for names, make in _MAKERS.items() for name in names.split()
}
