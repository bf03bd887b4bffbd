"""The tests on files, strings and numbers, and the grammar of `test` and `[`."""

import operator
import os
import re
import stat
from collections.abc import Callable, Sequence

from shellgames.kernel.process import Process
from shellgames.memory.inode import Inode
from shellgames.posix.text import encode
from shellgames.shell.limits import SYNTAX_DEPTH, TEST_WORDS
from shellgames.shell.syntax.conditional import BINARY_TESTS, UNARY_TESTS

INTEGER_ORDERS: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,40}[ \t]*")
_DESCRIPTOR = re.compile(r"/dev/(?:fd/([0-9]{1,9})|std(in|out|err))")
_ACCESS = {"-r": os.R_OK, "-w": os.W_OK, "-x": os.X_OK}
_PROPERTIES: dict[str, Callable[[Inode], object]] = {
    "-a": lambda inode: True,
    "-e": lambda inode: True,
    "-f": lambda inode: inode.is_file,
    "-d": lambda inode: inode.is_directory,
    "-h": lambda inode: inode.is_symlink,
    "-L": lambda inode: inode.is_symlink,
    "-s": lambda inode: inode.size,
    "-b": lambda inode: stat.S_ISBLK(inode.mode),
    "-c": lambda inode: stat.S_ISCHR(inode.mode),
    "-p": lambda inode: stat.S_ISFIFO(inode.mode),
    "-S": lambda inode: stat.S_ISSOCK(inode.mode),
    "-g": lambda inode: inode.mode & stat.S_ISGID,
    "-u": lambda inode: inode.mode & stat.S_ISUID,
    "-k": lambda inode: inode.mode & stat.S_ISVTX,
    "-N": lambda inode: inode.mtime > inode.atime,
}


def parse_integer(text: str) -> int | None:
    """Read a decimal number that fits in 64 bits."""
    number = int(text) if _INTEGER.fullmatch(text) else None
    return number if number is not None and -(1 << 63) <= number < 1 << 63 else None


def test_one(process: Process, test: str, operand: str) -> bool:
    files = process.files
    if test in ("-n", "-z"):
        return bool(operand) == (test == "-n")
    if test == "-t":
        number = parse_integer(operand)
        return number is not None and process.stream(number).is_terminal
    inode = _descriptor_inode(process, operand) or files.probe(
        operand, follow=test not in ("-h", "-L")
    )
    if inode is None:
        return False
    if test in _ACCESS:
        locked = test == "-w" and "i" in inode.flags
        return inode.permits(files.credentials, _ACCESS[test]) and not locked
    if test in ("-O", "-G"):
        return (
            inode.uid == files.credentials.uid
            if test == "-O"
            else inode.gid == files.credentials.gid
        )
    return test in _PROPERTIES and bool(_PROPERTIES[test](inode))


def _descriptor_inode(process: Process, path: str) -> Inode | None:
    if not (match := _DESCRIPTOR.fullmatch(path)):
        return None
    stream = process.descriptors.get(int(match[1] or ("in", "out", "err").index(match[2])))
    if stream is None:
        return None
    if stream.inode:
        return process.files.current(stream.inode)
    return Inode(0, (stat.S_IFCHR if stream.is_terminal else stat.S_IFIFO) | 0o666)


def test_two(process: Process, left: str, test: str, right: str) -> bool:
    """Compare strings or files."""
    if test in ("=", "==", "!="):
        return (left == right) == (test != "!=")
    if test in ("<", ">"):
        return encode(left) < encode(right) if test == "<" else encode(left) > encode(right)
    first, second = process.files.probe(left), process.files.probe(right)
    if test == "-ef":
        return bool(first and second and first.number == second.number)
    newer, older = (first, second) if test == "-nt" else (second, first)
    return newer is not None and (older is None or newer.mtime > older.mtime)


class BadTest(Exception):
    """`kind` is one of the keys of a dialect's table of messages."""

    def __init__(self, kind: str, word: str = "") -> None:
        self.kind, self.word = kind, word


class Test:
    """One run of `test`. Up to four arguments are read by their count, as POSIX says."""

    def __init__(
        self,
        process: Process,
        words: Sequence[str],
        unary: Callable[[str, str], bool],
        binary_tests: frozenset[str] = BINARY_TESTS,
    ) -> None:
        self._process, self._words, self._unary = process, words, unary
        self._binary_tests = binary_tests
        self._position = 0

    def result(self) -> bool:
        if len(self._words) > TEST_WORDS:
            raise BadTest("extra", self._words[TEST_WORDS])
        return self._counted(self._words)

    def _counted(self, words: Sequence[str]) -> bool:
        match words:
            case [] | [_]:
                return any(words)
            case [left, test, right] if test in self._binary_tests:
                return self._binary(left, test, right)
            case [left, "-a" | "-o" as test, right]:
                return bool(left and right if test == "-a" else left or right)
            case ["!", *rest] if len(rest) < 4:
                return not self._counted(rest)
            case [test, operand]:
                if test not in UNARY_TESTS:
                    raise BadTest("unary", test)
                return self._unary(test, operand)
            case ["(", *inside, ")"] if len(inside) < 3:
                return self._counted(inside)
            case [_, test, _]:
                raise BadTest("binary", test)
        value = self._either(0)
        if self._position < len(words):
            extra = words[self._position]
            raise BadTest("option" if extra.startswith("-") else "extra", extra)
        return value

    def _accept(self, word: str) -> bool:
        found = self._position < len(self._words) and self._words[self._position] == word
        self._position += found
        return found

    def _either(self, depth: int) -> bool:
        value = self._both(depth)
        while self._accept("-o"):
            value |= self._both(depth)
        return value

    def _both(self, depth: int) -> bool:
        value = self._term(depth)
        while self._accept("-a"):
            value &= self._term(depth)
        return value

    def _term(self, depth: int) -> bool:
        ahead = self._words[self._position : self._position + 3]
        if not ahead or depth > SYNTAX_DEPTH:
            raise BadTest("missing", self._words[-1])
        if self._accept("!"):
            return not self._term(depth + 1)
        if self._accept("("):
            value = self._either(depth + 1)
            if not self._accept(")"):
                raise BadTest("parenthesis", "".join(self._words[self._position :][:1]))
            return value
        if len(ahead) == 3 and ahead[1] in self._binary_tests:
            self._position += 3
            return self._binary(*ahead)
        if len(ahead) > 1 and ahead[0] in UNARY_TESTS:
            self._position += 2
            return self._unary(ahead[0], ahead[1])
        self._position += 1
        return bool(ahead[0])

    def _binary(self, left: str, test: str, right: str) -> bool:
        if test in INTEGER_ORDERS:
            return INTEGER_ORDERS[test](_integer(left), _integer(right))
        return test_two(self._process, left, test, right)


def _integer(text: str) -> int:
    number = parse_integer(text)
    if number is None:
        raise BadTest("integer", text)
    return number
