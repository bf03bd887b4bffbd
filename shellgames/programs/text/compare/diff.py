"""diff's options, and its walk over two directories."""

import errno
import io
import posixpath
import re
import time
from collections.abc import Iterator

from shellgames.memory.inode import Inode
from shellgames.posix.dates import local_zone, strftime
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.globbing import matches
from shellgames.posix.options import Grammar
from shellgames.posix.patterns import Pattern, PatternError, compile_pattern
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.files.ls.rows import QUOTING_STYLES
from shellgames.programs.formats import type_name
from shellgames.programs.registry import program
from shellgames.programs.text.compare.changes import find_changes
from shellgames.programs.text.compare.cmp import check_operands
from shellgames.programs.text.compare.styles import C_FUNCTION, Comparison, Page
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.inputs import complaint, write_pieces

LINE_BYTES_HELD = 256  # charged for each line, which also bounds the steps that cannot yield
WIDEST = 4096
EXCLUDED_GLOBS = 256
IGNORED_PATTERNS = 16
_MARKS = (b"< ", b"> ", b"  ", b"! ", b"+ ", b"- ")
_COLORS = {
    "normal": [(rb"\d", b"36"), (b"<", b"31"), (b">", b"32")],
    "u": [(b"@", b"36"), (b"-", b"31"), (rb"\+", b"32")],
    "c": [(rb"(\*\*\*|---) \d", b"36")],
}
_FORMATS = [
    *(f"{kind}line-format" for kind in ("", "old-", "new-", "unchanged-")),
    *(f"{kind}-group-format" for kind in ("old", "new", "changed", "unchanged")),
]
_SHARED = (
    "i|ignore-case b|ignore-space-change B|ignore-blank-lines Z|ignore-trailing-space a|text "
    "strip-trailing-cr t|expand-tabs d|minimal H|speed-large-files"
)
_DIFF = Grammar(
    f"{_SHARED} normal q|brief s|report-identical-files c|context=? C= u|unified=? U= e|ed "
    "y|side-by-side W|width= left-column suppress-common-lines L|label= r|recursive N|new-file "
    "x|exclude= w|ignore-all-space color=? no-dereference n|rcs X|exclude-from= "
    "I|ignore-matching-lines= E|ignore-tab-expansion p|show-c-function horizon-lines= "
    "F|show-function-line= T|initial-tab D|ifdef= from-file= to-file= P|unidirectional-new-file "
    "f|forward-ed S|starting-file= tabsize= suppress-blank-empty ignore-file-name-case "
    "no-ignore-file-name-case binary palette= 0 1 2 3 4 5 6 7 8 9 "
    + " ".join(f"{each}=" for each in _FORMATS),
    lacks="l|paginate v",
)
_SDIFF = Grammar(
    f"{_SHARED} width|w= left-column|l suppress-common-lines|s ignore-all-space|W", "o|output= I= v"
)


@program("diff", "sdiff", failure_status=2, files_only=True)
async def diff(call: Call) -> int:
    arguments = call.arguments
    if call.program == "sdiff":
        options, operands = _SDIFF.parse(arguments)
        words = [
            f"{'-' * min(len(key), 2)}{key}{'=' * bool(value)}{value}"
            for key, value in options.given
        ]
        arguments = ["-y", *words, "--", *operands]
    call.options, call.operands = _DIFF.parse(arguments)
    differ = _Differ(call, await _excluded(call))
    if (source := call.options.get("from-file")) is not None:
        pairs = [(source, each) for each in call.operands]
    elif (target := call.options.get("to-file")) is not None:
        pairs = [(each, target) for each in call.operands]
    else:
        check_operands(call, 2, 2)
        pairs = [(call.operands[0], call.operands[1])]
    for pair in pairs:
        await differ.compare(*_alike(call, *pair), top=True)
    return call.status or int(differ.found)


def _alike(call: Call, old: str, new: str) -> tuple[str, str]:
    """Pair a file with its namesake in a directory."""
    if call.files.is_directory(old) != call.files.is_directory(new):
        if "-" in (old, new):
            raise Failure("cannot compare '-' to a directory")
        if call.files.is_directory(old) and call.files.probe(new):
            old = posixpath.join(old, posixpath.basename(new))
        elif call.files.is_directory(new) and call.files.probe(old):
            new = posixpath.join(new, posixpath.basename(old))
    return old, new


def _merging_formats(name: str) -> dict[str, bytes]:
    """The formats that `-D` stands for."""
    name = name.replace("%", "%%")
    formats = {
        "old": f"#ifndef {name}\n%<#endif /* ! {name} */\n",
        "new": f"#ifdef {name}\n%>#endif /* {name} */\n",
        "changed": f"#ifndef {name}\n%<#else /* {name} */\n%>#endif /* {name} */\n",
    }
    return {f"{kind}-group-format": encode(text) for kind, text in formats.items()}


async def _excluded(call: Call) -> list[str]:
    globs = call.options.all("x")
    for path in call.options.all("X"):
        try:
            globs += decode(await call.read_file(path)).splitlines()[:EXCLUDED_GLOBS]
        except OSError as error:
            raise Failure(complaint("{bare}", path, error.errno)) from None
    return globs[:EXCLUDED_GLOBS]


def _patterns(call: Call, key: str) -> list[Pattern]:
    patterns = []
    for source in call.options.all(key)[:IGNORED_PATTERNS]:
        try:
            patterns.append(compile_pattern(source))
        except PatternError as error:
            raise Failure(f"{source}: {error}") from None
    return patterns


class _Differ:
    def __init__(self, call: Call, excluded: list[str]) -> None:
        self.found = False
        self._excluded = excluded
        self._ignored, self._functions = _patterns(call, "I"), _patterns(call, "F")
        self._call = call
        self._options = options = call.options
        style = options.last_of("c", "C", "u", "U", "e", "f", "n", "y", "normal")
        style = style or ("c" if "p" in options else "normal")
        if len({key.lower() for key in "cCuUefny" if key in options}) > 1:
            raise UsageError("conflicting output style options")
        digits = "".join(key for key, _ in options.given if key.isdigit())
        context = options.get(style) or ((digits or "3") if style in "cu" else "0")
        if not is_number(context):
            raise UsageError(f"invalid context length '{context}'")
        if not is_number(width := options.get("W", "130")) or not int(width):
            raise UsageError(f"invalid width '{width}'")
        if not is_number(tab := options.get("tabsize", "8")) or not int(tab):
            raise UsageError(f"invalid tabsize '{tab}'")
        if not is_number(horizon := options.get("horizon-lines", "0")):
            raise UsageError(f"invalid horizon length '{horizon}'")
        if (color := options.get("color", "never") or "auto") not in ("always", "auto", "never"):
            raise UsageError(f"invalid color '{color}'")
        self._colored = color == "always" or (color == "auto" and call.stdout.is_terminal)
        self._tab = min(int(tab), 64)
        self._style, self._context = style.lower(), int(context)
        self._formats = {key: encode(value) for key, value in options.given if key in _FORMATS}
        self._formats |= _merging_formats(options.get("D", "")) if "D" in options else {}
        self._shows_all = style == "y" or bool(self._formats)
        self._page = Page(
            min(int(width), WIDEST),
            self._tab,
            spaces="t" in options,
            common="suppress-common-lines" not in options,
            left_only="left-column" in options,
        )

    async def _note(self, message: str) -> None:
        self.found = True
        await self._call.print(message)

    def _stat(self, path: str, other: str, *, is_old: bool = False) -> Inode | None:
        """Return None for a stream, and for a missing file that counts as empty."""
        files = self._call.files
        if path == "-" or path.startswith("/dev/fd/"):
            return None
        try:
            return files.stat(path, follow="no-dereference" not in self._options)
        except OSError as error:
            may_lack = "N" in self._options or (is_old and "P" in self._options)
            if not (error.errno == errno.ENOENT and may_lack and files.probe(other)):
                self._call.fail(complaint("{bare}", path, error.errno))
            return None

    async def compare(self, old: str, new: str, *, top: bool) -> None:
        call = self._call
        await call.checkpoint()
        earlier, call.status = call.status, 0
        first, second = self._stat(old, new, is_old=True), self._stat(new, old)
        failed, call.status = call.status, call.status or earlier
        if failed:
            return
        present = [each for each in (first, second) if each]
        has_link = any(each.is_symlink for each in present)
        if first and second and first.is_symlink and second.is_symlink:
            if first.target != second.target:
                await self._note(f"Symbolic links {old} and {new} differ")
        elif present and all(each.is_directory for each in present):
            if top or "r" in self._options:
                await self._directories(old, new, top=top)
            else:
                await call.print(f"Common subdirectories: {old} and {new}")
        elif first and second and (has_link or not top) and not (first.is_file and second.is_file):
            await self._note(
                f"File {old} is a {type_name(first)} while file {new} is a {type_name(second)}"
            )
        else:
            await self._files((old, new), (first, second), top=top)

    async def _directories(self, old: str, new: str, *, top: bool) -> None:
        call, options = self._call, self._options
        case = options.last_of("ignore-file-name-case", "no-ignore-file-name-case")
        fold = str.lower if case == "ignore-file-name-case" else str
        names: list[dict[str, str]] = [{}, {}]
        for found, path in zip(names, (old, new), strict=True):
            with call.reporting("{}", path):
                listed = call.files.list(path) if call.files.probe(path) else ()
                found.update((fold(each), each) for each in listed)
        for key in sorted(names[0] | names[1], key=encode):
            await call.checkpoint()
            left, right = (each.get(key) or names[1].get(key) or names[0][key] for each in names)
            if any(matches(fold(glob), key) for glob in self._excluded):
                continue
            if top and key < options.get("S", ""):
                continue
            if "N" in options or ((key in names[0] or "P" in options) and key in names[1]):
                await self.compare(posixpath.join(old, left), posixpath.join(new, right), top=False)
            else:
                await self._note(f"Only in {old if key in names[0] else new}: {left}")

    async def _read(self, path: str, *, top: bool) -> bytes | None:
        try:
            return await self._call.read_file(path, invent=top)
        except OSError as error:
            if error.errno == errno.ENOENT and self._options.last_of("N", "P"):
                return b""
            self._call.fail(complaint("{bare}", path, error.errno))
            return None

    async def _files(
        self, paths: tuple[str, str], inodes: tuple[Inode | None, ...], *, top: bool
    ) -> None:
        call, options = self._call, self._options
        old = await self._read(paths[0], top=top)
        new = old if paths[0] == paths[1] else await self._read(paths[1], top=top)
        if old is None or new is None:
            return
        both = " and ".join([*options.all("L"), *paths[len(options.all("L")) :]][:2])
        binary = "a" not in options and b"\0" in old[:4096] + new[:4096]
        lenient = options.last_of(*"ibBEIZw", "strip-trailing-cr")
        comparison, differs = None, old != new
        if not binary and (differs or self._shows_all) and (lenient or "q" not in options):
            comparison = await self._comparison(old, new)
            differs = bool(comparison.changes)
        if differs and (binary or "q" in options):
            await self._note(f"{'Files' if 'q' in options else 'Binary files'} {both} differ")
        elif comparison and "q" not in options and (differs or self._shows_all):
            self.found |= differs
            if not top:
                await call.print(
                    " ".join(
                        [
                            "diff",
                            *(each for each in call.arguments if each not in call.operands),
                            *paths,
                        ]
                    )
                )
            pieces = self._render(comparison, paths, inodes)
            await write_pieces(
                call, self._finished(self._tabbed(pieces) if "T" in options else pieces)
            )
            for path, content in zip(paths, (old, new), strict=True):
                if self._style in ("e", "f") and content[-1:] not in (b"", b"\n"):
                    call.fail(f"{path}: No newline at end of file\n")
        if not differs and "s" in options:
            await call.print(f"Files {both} are identical")

    async def _comparison(self, *contents: bytes) -> Comparison:
        call = self._call
        call.require_memory(
            sum(len(each) + LINE_BYTES_HELD * each.count(b"\n") for each in contents)
        )
        if "strip-trailing-cr" in self._options:
            contents = tuple(each.replace(b"\r\n", b"\n") for each in contents)
        old, new = (io.BytesIO(each).readlines() for each in contents)
        keys = [await self._keys(each) for each in (old, new)]
        changes = await find_changes(keys[0], keys[1], self._context, call.checkpoint)
        if self._options.last_of("B", "I"):
            changes = [
                change
                for change in changes
                if await self._matter(keys[side][at] for side in (0, 1) for at in change[side])
            ]
        headings = set()
        for line in old if self._options.last_of("p", "F") else ():
            in_c = "p" in self._options and C_FUNCTION.match(line)
            if in_c or any(each.test(decode(line).removesuffix("\n")) for each in self._functions):
                headings.add(line)
            await call.checkpoint()
        return Comparison(old, new, changes, headings.__contains__ if headings else None)

    async def _matter(self, lines: Iterator[bytes]) -> bool:
        for line in lines:
            text = decode(line).removesuffix("\n")
            if (text or "B" not in self._options) and not any(p.test(text) for p in self._ignored):
                return True
            await self._call.checkpoint()
        return False

    async def _keys(self, lines: list[bytes]) -> list[bytes]:
        options, keys = self._options, []
        if not options.last_of(*"ibEZw"):
            return lines
        for line in lines:
            key = line.rstrip() if options.last_of(*"bZw") else line
            if "w" in options:
                key = key.translate(None, b" \t\v\f\r")
            elif "b" in options:
                self._call.require_memory(len(key) * 32)
                key = b" " * key[:1].isspace() + b" ".join(key.split())
            elif "E" in options:
                self._call.require_memory(len(key) * 8)
                key = key.expandtabs()
            keys.append(key.lower() if "i" in options else key)
            await self._call.checkpoint()
        return keys

    def _tabbed(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Put a tab after the mark of each line of the files."""
        for index, piece in enumerate(pieces):
            if self._style == "u" and index > 1 and piece[:1] in (b" ", b"+", b"-"):
                yield piece[:1].strip() + b"\t" + piece[1:]
            elif self._style in ("normal", "c") and piece[:2] in _MARKS:
                yield piece[:1] + b"\t" + piece[2:]
            else:
                yield piece

    def _finished(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Expand tabs, trim empty lines and add colour, where that is asked for."""
        if self._formats or self._style not in _COLORS:
            yield from pieces
            return
        width, options = 1 if self._style == "u" else 2, self._options
        side = b""
        for index, piece in enumerate(pieces):
            is_heading = self._style != "normal" and index < 2
            if "t" in options and not is_heading and "T" not in options:
                piece = piece[:width] + piece[width : WIDEST << 8].expandtabs(self._tab)
            if "suppress-blank-empty" in options and piece[width:] == b"\n":
                piece = piece[:width].rstrip() + b"\n"
            if self._colored and piece:
                if self._style == "c" and (rule := re.match(rb"(\*\*\*|---) \d", piece)):
                    side = b"31" if rule[1] == b"***" else b"32"
                colors = (color for start, color in _COLORS[self._style] if re.match(start, piece))
                if color := b"1" if is_heading else next(colors, side * (piece[:1] != b"*")):
                    text, _, rest = piece.partition(b"\n")
                    piece = b"\x1b[%bm%b\x1b[0m\n%b" % (color, text, rest)
            yield piece

    def _render(
        self, comparison: Comparison, paths: tuple[str, str], inodes: tuple[Inode | None, ...]
    ) -> Iterator[bytes]:
        if self._formats:
            yield from comparison.formatted(self._formats)
        elif self._style == "y":
            yield from comparison.side_by_side(self._page)
        elif self._style == "n":
            yield from comparison.rcs()
        elif self._style not in ("u", "c"):
            is_ed = self._style in ("e", "f")
            yield from comparison.ed(forward=self._style == "f") if is_ed else comparison.normal()
        else:
            labels, zone = iter(self._options.all("L")), local_zone(self._call.environ)
            marks = ("---", "+++") if self._style == "u" else ("***", "---")
            for mark, path, inode in zip(marks, paths, inodes, strict=True):
                moment = inode.mtime if inode else 0 if "N" in self._options else time.time()
                stamp = strftime("%Y-%m-%d %H:%M:%S.%N %z", moment, zone)
                name = QUOTING_STYLES["c" if " " in path else "c-maybe"](path)
                yield encode(f"{mark} {next(labels, None) or name + chr(9) + stamp}\n")
            yield from (comparison.unified if self._style == "u" else comparison.context)(
                self._context
            )
