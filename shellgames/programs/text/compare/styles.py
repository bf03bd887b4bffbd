"""The ways in which diff shows changes."""

import bisect
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from shellgames.posix.text import decode, encode
from shellgames.programs.text.compare.changes import Change

_DIRECTIVE = re.compile(
    rb"(%(?:[<>=Ll%]|-?0?[0-9]{0,2}[doxX][neflmEFLMN]|c'(?:[^\\]|\\[0-3]?[0-7]{1,2})'))"
)
_OPERAND = rb"([0-9]{1,9}|[eflmnEFLMN])"
_CONDITION = re.compile(rb"%%\(%b=%b\?([^:)]*):([^)]*)\)" % (_OPERAND, _OPERAND))
C_FUNCTION = re.compile(rb"[A-Za-z_$]")
_SIDES = {b"%<": "old", b"%>": "new", b"%=": "unchanged"}


@dataclass
class Comparison:
    old: list[bytes]
    new: list[bytes]
    changes: list[Change]
    starts_function: Callable[[bytes], object] | None = None

    def normal(self) -> Iterator[bytes]:
        for old, new in self.changes:
            yield f"{_span(old)}{_letter(old, new)}{_span(new)}\n".encode()
            yield from _marked(b"< ", self.old, old)
            yield b"---\n" * bool(old and new)
            yield from _marked(b"> ", self.new, new)

    def ed(self, *, forward: bool) -> Iterator[bytes]:
        for old, new in self.changes if forward else reversed(self.changes):
            span, letter = _span(old), _letter(old, new)
            yield (
                f"{letter}{span.replace(',', ' ')}\n" if forward else f"{span}{letter}\n"
            ).encode()
            inserting = bool(new)
            for at in new:
                text = self.new[at].removesuffix(b"\n")
                yield b"a\n" * (not inserting)
                inserting = forward or text != b"."  # a lone dot would end the text
                yield text + b"\n" if inserting else b"..\n.\ns/.//\n"
            yield b".\n" * inserting

    def rcs(self) -> Iterator[bytes]:
        for old, new in self.changes:
            yield f"d{old.start + 1} {len(old)}\n".encode() * bool(old)
            yield f"a{old.stop} {len(new)}\n".encode() * bool(new)
            yield from (self.new[at] for at in new)

    def unified(self, context: int) -> Iterator[bytes]:
        for whole, changes in self._hunks(context):
            old, new = (
                f"{each.start + bool(each)}" + f",{len(each)}" * (len(each) != 1) for each in whole
            )
            yield f"@@ -{old} +{new} @@".encode() + self._function_above(whole.old.start)
            done = whole.old.start
            for change in changes:
                yield from _marked(b" ", self.old, range(done, change.old.start))
                yield from _marked(b"-", self.old, change.old)
                yield from _marked(b"+", self.new, change.new)
                done = change.old.stop
            yield from _marked(b" ", self.old, range(done, whole.old.stop))

    def context(self, context: int) -> Iterator[bytes]:
        for whole, changes in self._hunks(context):
            yield b"***************" + self._function_above(whole.old.start)
            for side, (lines, rule, sign) in enumerate(
                [(self.old, "*", b"- "), (self.new, "-", b"+ ")]
            ):
                yield f"{rule * 3} {_span(whole[side])} {rule * 4}\n".encode()
                if not any(change[side] for change in changes):
                    continue
                done = whole[side].start
                for change in changes:
                    yield from _marked(b"  ", lines, range(done, change[side].start))
                    yield from _marked(b"! " if all(change) else sign, lines, change[side])
                    done = change[side].stop
                yield from _marked(b"  ", lines, range(done, whole[side].stop))

    @functools.cached_property
    def _function_starts(self) -> list[int]:
        starts = self.starts_function
        return [at for at, line in enumerate(self.old) if starts(line)] if starts else []

    def _function_above(self, start: int) -> bytes:
        """End a hunk's heading."""
        count = bisect.bisect_left(self._function_starts, start)
        return (
            b" %s\n" % self.old[self._function_starts[count - 1]][:40].rstrip() if count else b"\n"
        )

    def _hunks(self, context: int) -> Iterator[tuple[Change, list[Change]]]:
        groups: list[list[Change]] = []
        for change in self.changes:
            if not groups or change.old.start - groups[-1][-1].old.stop > 2 * context:
                groups.append([])
            groups[-1].append(change)
        for group in groups:
            spans = (
                range(
                    max(group[0][side].start - context, 0),
                    min(group[-1][side].stop + context, len(lines)),
                )
                for side, lines in enumerate((self.old, self.new))
            )
            yield Change(*spans), group

    def formatted(self, formats: Mapping[str, bytes]) -> Iterator[bytes]:
        """Follow the `--*-line-format` and `--*-group-format` options."""
        changed = formats.get("changed-group-format")
        deleted = formats.get("old-group-format", b"%<" if changed is None else changed)
        added = formats.get("new-group-format", b"%>" if changed is None else changed)
        changed = deleted + added if changed is None else changed
        done = 0
        for old, new in [*self.changes, Change(range(len(self.old), 0), range(0))]:
            if same := range(done, old.start):
                template = formats.get("unchanged-group-format", b"%=")
                yield from self._group(template, formats, Change(same, range(0)))
            if old or new:
                template = changed if old and new else deleted if old else added
                yield from self._group(template, formats, Change(old, new))
            done = old.stop

    def _group(
        self, template: bytes, formats: Mapping[str, bytes], group: Change
    ) -> Iterator[bytes]:
        numbers = _group_numbers(group)

        def chosen(found: re.Match[bytes]) -> bytes:
            left, right = (
                int(each) if each.isdigit() else numbers[each] for each in found.group(1, 2)
            )
            return found[3] if left == right else found[4]

        for piece in _DIRECTIVE.split(_CONDITION.sub(chosen, template)):
            if piece not in _SIDES:
                yield _number(piece, numbers) or _constant(piece)
                continue
            layout = formats.get(
                f"{_SIDES[piece]}-line-format", formats.get("line-format", b"%l\n")
            )
            lines, span = (self.new, group.new) if piece == b"%>" else (self.old, group.old)
            for at in span:
                values = {b"%L": lines[at], b"%l": lines[at].removesuffix(b"\n")}
                for each in _DIRECTIVE.split(layout):
                    yield values.get(each, _number(each, {b"n": at + 1}) or _constant(each))

    def side_by_side(self, page: "Page") -> Iterator[bytes]:
        x = y = 0
        for old, new in [*self.changes, Change(range(len(self.old), 0), range(len(self.new), 0))]:
            for left, right in zip(self.old[x : old.start], self.new[y : new.start], strict=False):
                if page.common:
                    yield (
                        page.row(left, "(", None) if page.left_only else page.row(left, " ", right)
                    )
            for one, other in zip_longest(
                (self.old[at] for at in old), (self.new[at] for at in new)
            ):
                yield page.row(one, ">" if one is None else "<" if other is None else "|", other)
            x, y = old.stop, new.stop


class Page:
    """The two columns of `diff -y`."""

    def __init__(
        self, width: int, tab: int, *, spaces: bool, common: bool, left_only: bool
    ) -> None:
        self.common, self.left_only = common, left_only
        self._stop, self._tab = tab, 1 if spaces else tab
        offset = (width + self._tab + 3) // (2 * self._tab) * self._tab
        self._half = max(min(offset - 3, width - offset), 0)
        self._offset = offset if self._half else width

    def row(self, left: bytes | None, mark: str, right: bytes | None) -> bytes:
        ended = [each is not None and each.endswith(b"\n") for each in (left, right)]
        if mark == "|" and ended[0] != ended[1]:
            mark = "/" if ended[0] else "\\"
        text = self._cell(left)
        if mark != " ":
            text = self._padded(text, (self._half + self._offset - 1) // 2) + mark
        if right and right != b"\n":
            text = self._padded(text, self._offset) + self._cell(right)
        return encode(text) + b"\n" * any(ended)

    def _cell(self, line: bytes | None) -> str:
        text = decode((line or b"")[: 4 * self._half]).removesuffix("\n")
        text = (text.expandtabs(self._stop) if self._tab == 1 else text)[: self._half]
        while len(text.expandtabs(self._stop)) > self._half - text.endswith("\t"):
            text = text[:-1]
        return text

    def _padded(self, text: str, to: int) -> str:
        column = len(text.expandtabs(self._stop))
        tabs = to // self._tab - column // self._tab if self._tab > 1 else 0
        return text + ("\t" * tabs + " " * (to % self._tab) if tabs > 0 else " " * (to - column))


def _group_numbers(group: Change) -> dict[bytes, int]:
    numbers: dict[bytes, int] = {}
    for letters, lines in zip((b"eflmn", b"EFLMN"), group, strict=True):
        values = lines.start, lines.start + 1, lines.stop, lines.stop + 1, len(lines)
        numbers |= {bytes([letter]): value for letter, value in zip(letters, values, strict=True)}
    return numbers


def _number(piece: bytes, numbers: Mapping[bytes, int]) -> bytes:
    is_number = piece[-1:] in numbers and len(piece) > 2 and _DIRECTIVE.fullmatch(piece)
    return piece[:-1] % numbers[piece[-1:]] if is_number else b""


def _constant(piece: bytes) -> bytes:
    if piece.startswith(b"%c'") and _DIRECTIVE.fullmatch(piece):
        return bytes([int(piece[4:-1], 8)]) if piece[3:4] == b"\\" else piece[3:-1]
    return b"%" if piece == b"%%" else piece


def _letter(old: range, new: range) -> str:
    return "c" if old and new else "d" if old else "a"


def _span(lines: range) -> str:
    return f"{lines.start + 1},{lines.stop}" if len(lines) > 1 else str(lines.stop)


def _marked(mark: bytes, lines: Sequence[bytes], span: range) -> Iterator[bytes]:
    for at in span:
        ended = lines[at].endswith(b"\n")
        yield mark + lines[at] + b"\n\\ No newline at end of file\n" * (not ended)
