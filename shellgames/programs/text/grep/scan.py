"""grep's pass over one input, and the look of what it prints."""

import asyncio
import itertools
import re
from collections import deque
from dataclasses import dataclass

from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.text.grep.matcher import Matcher
from shellgames.programs.text.inputs import blocks, line_end

_NOT_UTF8 = re.compile("[\udc80-\udcff]")
MATCH_COLOR, NAME_COLOR, NUMBER_COLOR, SEPARATOR_COLOR = "01;31", "35", "32", "36"


@dataclass
class Report:
    """What is wanted of all inputs."""

    matcher: Matcher
    lines: bool  # as opposed to counts, names or nothing
    names: bool
    color: bool
    limit: int | None
    before: int
    after: int
    group_separator: str | None
    binary: str
    printed: bool = False

    def paint(self, text: str, color: str) -> str:
        return f"\x1b[{color}m\x1b[K{text}\x1b[m\x1b[K" if self.color else text


class Scan:
    def __init__(self, call: Call, report: Report, name: str) -> None:
        self._call = call
        self._report = report
        self._name = name
        self._end = decode(line_end(call))
        self._inverted = "v" in call.options
        self._only_matches = "o" in call.options
        self._numbered, self._with_offsets = "n" in call.options, "b" in call.options
        self._decorated = report.color or self._only_matches
        self._labelled = report.names or self._numbered or self._with_offsets
        self._output: list[str] = []
        self._output_size = 0
        self._recent: deque[tuple[int, int, str]] = deque()
        self._recent_size = 0
        self._number = self._offset = self._after_left = 0
        self._last_shown = -1
        self._binary = False
        self._hid_a_line = False
        self.count = 0

    async def run(self, stream: Stream) -> None:
        report = self._report
        if report.limit == 0:
            return
        async for block in blocks(self._call, stream, encode(self._end)):
            if report.binary != "text" and self._end == "\n" and b"\0" in block:
                if report.binary == "without-match":
                    break
                self._binary = True
                block = block.replace(b"\0", b"\n")
            lines = self._call.decode(block).removesuffix(self._end).split(self._end)
            finished = await self._take(lines, await self._select(lines))
            await self._flush()
            if finished:
                break
        if self._hid_a_line and report.binary == "binary":
            self._call.warn(f"{self._name}: binary file matches")

    async def _select(self, lines: list[str]) -> list[bool]:
        matcher, due = self._report.matcher, self._call.process.budget.due
        hits = [False] * len(lines)
        for test in matcher.tests:
            if matcher.is_quick:
                hits = [hit or test(line) for hit, line in zip(hits, lines, strict=True)]
                await self._call.checkpoint()
                continue
            for index, line in enumerate(lines):
                hits[index] = hits[index] or test(line)
                if due():
                    await asyncio.sleep(0)
        return [not hit for hit in hits] if self._inverted else hits

    async def _take(self, lines: list[str], hits: list[bool]) -> bool:
        """Count and show a block's lines. Return whether no more input is needed."""
        report = self._report
        if self._binary and report.lines and any(hits):
            self.count += 1
            self._hid_a_line = True
            return True
        if not report.lines:
            self.count += sum(hits)
            if report.limit is not None and self.count >= report.limit:
                self.count = report.limit
            return self.count == report.limit
        if report.group_separator is None and not (report.before or report.after):
            return await self._take_without_context(lines, hits)
        for line, hit in zip(lines, hits, strict=True):
            self._number += 1
            await self._take_with_context(line, hit and self.count != report.limit)
            self._offset += len(encode(line)) + 1
            if self.count == report.limit and not self._after_left:
                return True
        return False

    async def _take_without_context(self, lines: list[str], hits: list[bool]) -> bool:
        sizes = (len(encode(line)) + 1 for line in lines) if self._with_offsets else ()
        offsets = list(itertools.accumulate(sizes, initial=self._offset))
        for index in itertools.compress(range(len(lines)), hits):
            self.count += 1
            offset = offsets[index] if self._with_offsets else 0
            await self._show(self._number + index + 1, offset, lines[index], ":")
            if self.count == self._report.limit:
                return True
        self._number, self._offset = self._number + len(lines), offsets[-1]
        return False

    async def _take_with_context(self, line: str, hit: bool) -> None:
        report = self._report
        if hit:
            self.count += 1
            first = self._recent[0][0] if self._recent else self._number
            if (
                report.printed
                and first != self._last_shown + 1
                and report.group_separator is not None
            ):
                self._output.append(report.paint(report.group_separator, SEPARATOR_COLOR) + "\n")
            while self._recent:
                await self._show(*self._recent.popleft(), "-")
            self._recent_size, report.printed = 0, True
        if hit or self._after_left:
            await self._show(self._number, self._offset, line, ":" if hit else "-")
            self._after_left = report.after if hit else self._after_left - 1
            self._last_shown = self._number
        elif report.before:
            self._recent.append((self._number, self._offset, line))
            self._recent_size += len(line) + 64
            if len(self._recent) > report.before:
                self._recent_size -= len(self._recent.popleft()[2]) + 64
            self._call.require_memory(self._recent_size)

    async def _show(self, number: int, offset: int, line: str, mark: str) -> None:
        if not self._decorated:
            self._emit(number, offset, line, mark)
        elif (mark == ":") != self._inverted:
            await self._show_matches(number, offset, line, mark)
        elif not self._only_matches:
            self._emit(number, offset, line, mark)
        if self._output_size > CHUNK_BYTES:
            await self._flush()

    async def _show_matches(self, number: int, offset: int, line: str, mark: str) -> None:
        pieces, done = [], 0
        for start, end in self._report.matcher.spans(line):
            await self._call.checkpoint()
            if start >= end:
                continue
            painted = self._report.paint(line[start:end], MATCH_COLOR)
            if self._only_matches:
                offset += len(encode(line[done:start]))
                self._emit(number, offset, painted, mark)
                done = start
                if self._output_size > CHUNK_BYTES:
                    await self._flush()
            else:
                pieces += [line[done:start], painted]
                self._call.require_memory(len(pieces) * 32)
                done = end
        if not self._only_matches:
            self._emit(number, offset, "".join(pieces) + line[done:], mark)

    def _emit(self, number: int, offset: int, text: str, mark: str) -> None:
        is_text = text.isascii() or self._report.binary == "text" or self._call.in_c_locale
        if not is_text and _NOT_UTF8.search(text):
            self._hid_a_line = True
            return
        if self._labelled:
            text = self._label(number, offset, mark) + text
        self._output.append(text + self._end)
        self._output_size += len(text) + 1

    def _label(self, number: int, offset: int, mark: str) -> str:
        report = self._report
        label = self.name_label(mark)
        mark = report.paint(mark, SEPARATOR_COLOR)
        if self._numbered:
            label += report.paint(str(number), NUMBER_COLOR) + mark
        if self._with_offsets:
            label += report.paint(str(offset), NUMBER_COLOR) + mark
        return label + "\t" if "T" in self._call.options else label

    def name_label(self, mark: str) -> str:
        report = self._report
        if not report.names:
            return ""
        after = "\0" if "Z" in self._call.options else report.paint(mark, SEPARATOR_COLOR)
        return report.paint(self._name, NAME_COLOR) + after

    async def _flush(self) -> None:
        if self._output:
            text, self._output, self._output_size = "".join(self._output), [], 0
            await self._call.write(text)
