"""grep's options, and its walk over files and directories."""

import errno
import posixpath
import re
from collections.abc import AsyncIterator, Iterator

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.globbing import matches
from shellgames.posix.options import Grammar
from shellgames.posix.text import decode, decode_bytes, encode
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.formats import choose
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.grep.matcher import PATTERN_OVERHEAD_BYTES, Matcher
from shellgames.programs.text.grep.scan import Report, Scan
from shellgames.programs.text.inputs import all_records, complaint, is_directory, required_input

_GRAMMAR = Grammar(
    "E|extended-regexp F|fixed-strings G|basic-regexp P|perl-regexp e|regexp= f|file= "
    "i|y|ignore-case no-ignore-case w|word-regexp x|line-regexp z|null-data s|no-messages "
    "v|invert-match m|max-count= b|byte-offset n|line-number line-buffered H|with-filename "
    "h|no-filename label= o|only-matching q|quiet|silent binary-files= a|text I d|directories= "
    "D|devices= r|recursive R|dereference-recursive include= exclude= exclude-from= exclude-dir= "
    "L|files-without-match l|files-with-matches c|count T|initial-tab Z|null B|before-context= "
    "A|after-context= C|context= group-separator= no-group-separator color|colour=? U|binary u "
    "0 1 2 3 4 5 6 7 8 9",
    lacks="V",
)
_HIGH_BYTE = re.compile(r"\\x([89a-fA-F][0-9a-fA-F])")
_WHEN = ("always", "yes", "force", "never", "no", "none", "auto", "tty", "if-tty")
_ALIASES = {"egrep": ["-E"], "fgrep": ["-F"], "rgrep": ["-r"]}


@program("grep", *_ALIASES, failure_status=2, files_only=True)
async def grep(call: Call) -> int:
    if call.program in _ALIASES:
        call.name = "grep"
    call.options, call.operands = _GRAMMAR.parse(_ALIASES.get(call.program, []) + call.arguments)
    report = await _report(call)
    summary = "q" if "q" in call.options else call.options.last_of("l", "L")
    if summary:
        report.limit = 0 if report.limit == 0 else 1
    matched = False
    async for path, walked in _Walk(call).paths():
        report.names |= walked and "h" not in call.options
        matched |= await _search(call, report, path, summary, walked=walked)
        if matched and summary == "q":
            return 0
    return call.status or int(not matched)


async def _search(
    call: Call, report: Report, path: str, summary: str | None, *, walked: bool
) -> bool:
    name = call.options.get("label", "(standard input)") if path == "-" else path
    scan = Scan(call, report, name)
    try:
        stream = await call.open_input(path, invent=not walked)
    except OSError as error:
        _report_error(call, complaint("{bare}", name, error.errno))
        return False
    try:
        source, sink = stream.inode, call.stdout.inode
        if is_directory(stream):
            _report_error(call, complaint("{bare}", name, errno.EISDIR))
        elif report.lines and source and sink and source.is_file and source.number == sink.number:
            _report_error(call, f"{name}: input file is also the output")
        else:
            await scan.run(stream)
    finally:
        stream.release()
    if summary == ("l" if scan.count else "L"):
        await call.write(report.paint(name, "fn") + ("\0" if "Z" in call.options else "\n"))
    elif "c" in call.options and not summary:
        await call.print(f"{scan.name_label(':')}{scan.count}")
    return scan.count > 0


def _report_error(call: Call, message: str) -> None:
    call.status = 2
    if "s" not in call.options:
        call.warn(message)


async def _report(call: Call) -> Report:
    options = call.options
    if "u" in options:
        call.warn("warning: --unix-byte-offsets (-u) is obsolete")
    choose(options.get("d", "read"), "--directories", "read recurse skip")
    if options.get("D", "read") not in ("read", "skip"):
        raise Failure("unknown devices method")
    kinds = {each for each in "EFGP" if each in options}
    if len(kinds) > 1:
        raise Failure("conflicting matchers specified")
    limit = options.get("m", "-1")
    if not is_number(limit.removeprefix("-")):
        raise Failure("invalid max count")
    digits = "".join(name for name, _ in options.given if name.isdigit())
    around = options.get("C", digits or "0")
    before, after = (_context(options.get(each, around)) for each in "BA")
    grouped = (digits or options.last_of(*"ABC")) and "no-group-separator" not in options
    choice = options.get("color", "never") or "auto"
    if choice.lower() not in _WHEN and (usage := recorded.run_of(call, ["--help"])):
        raise Failure("", await recorded.play(call, usage))
    on_terminal = call.stdout.is_terminal and call.environ.get("TERM", "dumb") != "dumb"
    color = choice in ("always", "yes", "force") or (choice in ("auto", "tty") and on_terminal)
    binary = {"a": "text", "I": "without-match"}.get(options.last_of("a", "I") or "", "binary")
    if (binary := options.get("binary-files", binary)) not in ("text", "without-match", "binary"):
        raise Failure("unknown binary-files type")
    matcher = Matcher(call, await _sources(call), kinds.pop() if kinds else "G")
    await matcher.compile(extents=color or "o" in options)
    return Report(
        matcher,
        lines=not options.last_of(*"qlLc"),
        names=(options.last_of("h", "H") or "hH"[len(call.operands) > 1]) == "H",
        colors=_colors(call) if color else {},
        limit=None if limit.startswith("-") else int(limit),
        before=before,
        after=after,
        group_separator=options.get("group-separator", "--") if grouped else None,
        binary=binary,
    )


def _colors(call: Call) -> dict[str, str]:
    colors = {"ms": "01;31", "fn": "35", "ln": "32", "bn": "32", "se": "36"}
    given = dict(
        re.findall(r"(\w\w)(?:=([0-9;]{0,40}))?(?::|$)", call.environ.get("GREP_COLORS", ""))
    )
    old = call.environ.get("GREP_COLOR", "")
    if re.fullmatch("[0-9;]{1,40}", old) and not {"mt", "ms"} & {*given}:
        call.warn(f"warning: GREP_COLOR='{old}' is deprecated; use GREP_COLORS='mt={old}'")
        given["mt"] = old
    return colors | ({"ms": given["mt"]} if "mt" in given else {}) | given


def _context(text: str) -> int:
    if not is_number(text):
        raise Failure(f"{text}: invalid context length argument")
    return int(text)


async def _sources(call: Call) -> list[str]:
    given = call.options.all("e")
    if not given and "f" not in call.options:
        if not call.operands:
            raise UsageError("")
        given = [call.operands.pop(0)]
    sources = [line for each in given for line in each.split("\n")]
    sources += await _lines_of(call, call.options.all("f"))
    if call.in_c_locale:
        call.decode = decode_bytes
        if "P" in call.options:
            sources = [
                _HIGH_BYTE.sub(lambda each: chr(0xDC00 + int(each[1], 16)), s) for s in sources
            ]
        return [decode_bytes(encode(each)) for each in sources]
    return sources


async def _lines_of(call: Call, paths: list[str]) -> list[str]:
    lines: list[str] = []
    for path in paths:
        async with required_input(call, path, "{bare}", "{bare}") as stream:
            lines += map(decode, await all_records(call, stream))
        call.require_memory(PATTERN_OVERHEAD_BYTES * len(lines))
    return lines


class _Walk:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._action = "recurse" if call.options.last_of("r", "R") else call.options.get("d")
        self._rules = [each for each in call.options.given if each[0] in ("include", "exclude")]

    async def paths(self) -> AsyncIterator[tuple[str, bool]]:
        """Yield each file to search, and whether it was found below a directory."""
        call = self._call
        excluded = await _lines_of(call, call.options.all("exclude-from"))
        self._rules += [("exclude", each) for each in excluded]
        for operand in call.operands or ["" if self._action == "recurse" else "-"]:
            await call.checkpoint()
            start = operand if call.operands else operand or "."
            if operand == "-" or not (self._action and call.files.is_directory(start)):
                if operand == "-" or self._wants_file(operand) or not call.files.probe(operand):
                    yield operand, False
            elif self._action == "read":
                yield operand, False
            elif self._action == "recurse" and self._wants_directory(operand):
                for path in self._below(re.sub("/+$", "/", operand)):
                    await call.checkpoint()
                    if path:
                        yield path, True

    def _below(self, top: str) -> Iterator[str]:
        """Yield regular files; and "" for anything else, as a chance to checkpoint."""
        files, follow = self._call.files, "R" in self._call.options
        pending: list[tuple[str, frozenset[int]]] = [(top, frozenset())]
        while pending:
            path, ancestors = pending.pop()
            try:
                inode = files.stat(path or ".", follow=follow or not ancestors)
                name = posixpath.basename(path)
                if inode.is_directory and inode.number in ancestors:
                    self._call.warn(f"{path}: warning: recursive directory loop")
                elif inode.is_directory and (not ancestors or self._wants_directory(name)):
                    inside = ancestors | {inode.number}
                    names = reversed(files.list(path or "."))
                    pending += [(posixpath.join(path, each), inside) for each in names]
            except OSError as error:
                _report_error(self._call, complaint("{bare}", path or ".", error.errno))
            else:
                yield path if inode.is_file and self._wants_file(name) else ""

    def _wants_file(self, path: str) -> bool:
        for kind, glob in reversed(self._rules):
            if matches(glob, path) or matches(glob, posixpath.basename(path)):
                return kind == "include"
        return not self._rules or self._rules[0][0] == "exclude"

    def _wants_directory(self, name: str) -> bool:
        globs = self._call.options.all("exclude-dir")
        return not (name and any(matches(each.rstrip("/"), name) for each in globs))
