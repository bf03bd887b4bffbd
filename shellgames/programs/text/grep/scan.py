"""grep's pass over one input, and the look of what it prints."""

import itertools
import re
from collections import deque
from dataclasses import dataclass

from shellgames.kernel.streams import CHUNK_BYTES, LINE_BYTES, FileStream, Stream
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.text.grep.matcher import Matcher
from shellgames.programs.text.inputs import BLOCK_BYTES, BULK_BYTES, blocks, line_end

_NOT_UTF8 = re.compile("[\udc80-\udcff]")
ROW_BYTES = 192  # charged for each line of leading context


@dataclass
class Report:
    """What is wanted of all inputs."""

    matcher: Matcher
    lines: bool  # as opposed to counts, names or nothing
    names: bool
    colors: dict[str, str]  # as GREP_COLORS names them; empty for none
    limit: int | None
    before: int
    after: int
    group_separator: str | None
    binary: str
    printed: bool = False

    def paint(self, text: str, part: str) -> str:
        color, erase = self.colors.get(part), "" if "ne" in self.colors else "\x1b[K"
        return f"\x1b[{color}m{erase}{text}\x1b[m{erase}" if color else text


class Scan:
    def __init__(self, call: Call, report: Report, name: str) -> None:
        self._call = call
        self._report = report
        self._name = name
        self._end = decode(line_end(call))
        self._inverted = "v" in call.options
        self._only_matches = "o" in call.options
        self._numbered, self._with_offsets = "n" in call.options, "b" in call.options
        self._decorated = bool(report.colors) or self._only_matches
        self._labelled = report.names or self._numbered or self._with_offsets
        self._output: list[str] = []
        self._output_size = 0
        self._recent: deque[tuple[int, int, str]] = deque()
        self._recent_size = 0
        self._aligned = "T" in call.options
        self._digits = 0
        self._number = self._offset = self._offset_after_match = self._after_left = 0
        self._in_context = bool(report.before or report.after) or report.group_separator is not None
        self._last_shown = -1
        self._binary = False
        self._hid_a_line = False
        self.count = 0  # exact only where it is shown or limited

    async def run(self, stream: Stream) -> None:
        report = self._report
        if report.limit == 0:
            return
        if self._aligned:
            is_file = stream.inode and stream.inode.is_file
            size = stream.inode.size + self._numbered if stream.inode and is_file else 1 << 62
            self._digits = len(str(size))
        start = stream.tell() if isinstance(stream, FileStream) else 0
        async for data in blocks(self._call, stream, encode(self._end), BULK_BYTES):
            if report.binary != "text" and self._end == "\n" and b"\0" in data:
                if report.binary == "without-match":
                    break
                self._binary = True
                data = data.replace(b"\0", b"\n")
            block = self._call.decode(data)
            finished = await self._take(block if block.endswith(self._end) else block + self._end)
            await self._flush()
            if finished:
                if report.lines and isinstance(stream, FileStream):  # for its next reader
                    stream.seek(min(start + self._offset_after_match, stream.tell()))
                break
            self._offset += len(data)
        if self._hid_a_line and report.binary == "binary":
            self._call.warn(f"{self._name}: binary file matches")

    async def _take(self, block: str) -> bool:
        """Count and show a block's lines. Return whether no more input is needed."""
        report, matcher = self._report, self._report.matcher
        if self._binary or not report.lines:
            count = await matcher.count(block)
            self.count += (count := block.count(self._end) - count if self._inverted else count)
            if report.lines:
                self._hid_a_line |= count > 0
                return count > 0
            self.count = min(self.count, report.limit or self.count)
            return self.count == report.limit
        is_text = self._is_text(block)
        if is_text and (shown := await self._at_once(block)) is not None:
            self.count += bool(shown) or (self._only_matches and await matcher.count(block))
            self._output.append(shown)
            return False
        hits, total = await matcher.hits(block), block.count(self._end)
        if self._inverted:
            hits = [*itertools.filterfalse(set(hits).__contains__, range(total))]
        hits = hits if report.limit is None else hits[: report.limit - self.count]
        self.count += len(hits)
        if hits or self._after_left or report.before:
            await self._take_lines(matcher.lines(block), hits, is_text=is_text)
        self._number += total
        return self.count == report.limit and not self._after_left

    async def _at_once(self, block: str) -> str | None:
        """Return what is shown of a block, if that does not depend on the lines' places."""
        report = self._report
        if self._labelled or self._in_context or report.colors or report.limit is not None:
            return None
        if self._only_matches:
            return None if self._inverted else await report.matcher.matched_parts(block)
        return await report.matcher.selected(block, inverted=self._inverted)

    async def _take_lines(self, lines: list[str], hits: list[int], *, is_text: bool) -> None:
        report, first = self._report, self._number + 1
        if hits and self.count == report.limit:
            self._offset_after_match = (
                self._offset + len(encode(".".join(lines[: hits[-1] + 1]))) + 1
            )
        plain = not (self._in_context or self._decorated or self._with_offsets or self._aligned)
        if plain and is_text and len(hits) * len(name := self.name_label(":")) < LINE_BYTES:
            end = self._end
            if self._numbered:
                self._output += [f"{name}{first + each}:{lines[each]}{end}" for each in hits]
            else:
                self._output += [f"{name}{lines[each]}{end}" for each in hits]
            return
        sizes = (len(encode(line)) + 1 for line in lines) if self._with_offsets else ()
        offsets = [*itertools.accumulate(sizes, initial=self._offset)]

        def row(index: int) -> tuple[int, int, str]:
            return first + index, offsets[index] if self._with_offsets else 0, lines[index]

        index = 0
        for hit in [*hits, len(lines)]:
            while index < hit and self._after_left:
                await self._show(*row(index), "-")
                index, self._after_left = index + 1, self._after_left - 1
            for each in range(max(index, hit - report.before), hit):
                self._remember(row(each))
            if hit < len(lines):
                await self._begin_group(first + hit)
                await self._show(*row(hit), ":")
                index, self._after_left = hit + 1, report.after

    def _remember(self, row: tuple[int, int, str]) -> None:
        self._recent.append(row)
        self._recent_size += len(row[2]) + ROW_BYTES
        if len(self._recent) > self._report.before:
            self._recent_size -= len(self._recent.popleft()[2]) + ROW_BYTES
        self._call.require_memory(self._recent_size)

    async def _begin_group(self, number: int) -> None:
        report = self._report
        first = self._recent[0][0] if self._recent else number
        if report.printed and first != self._last_shown + 1 and report.group_separator is not None:
            self._output.append(report.paint(report.group_separator, "se") + "\n")
            self._output_size += len(report.group_separator)
        while self._recent:
            await self._show(*self._recent.popleft(), "-")
        self._recent_size, report.printed = 0, True

    def _is_text(self, text: str) -> bool:
        if text.isascii() or self._report.binary == "text" or self._call.in_c_locale:
            return True
        return not _NOT_UTF8.search(text)

    async def _show(self, number: int, offset: int, line: str, mark: str) -> None:
        self._last_shown = number
        if not self._decorated:
            self._emit(number, offset, line, mark)
        elif (mark == ":") != self._inverted:
            await self._show_matches(number, offset, line, mark)
        elif not self._only_matches:
            self._emit(number, offset, line, mark)
        if self._output_size > BLOCK_BYTES:
            await self._flush()

    async def _show_matches(self, number: int, offset: int, line: str, mark: str) -> None:
        pieces, done = [], 0
        for start, end in self._report.matcher.spans(line):
            await self._call.checkpoint()
            if start >= end:
                continue
            painted = self._report.paint(line[start:end], "ms")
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
        if not self._is_text(text):
            self._hid_a_line = True
            return
        if self._labelled:
            text = self._label(number, offset, mark, has_text=bool(text)) + text
        self._output.append(text + self._end)
        self._output_size += len(text) + 1

    def _label(self, number: int, offset: int, mark: str, *, has_text: bool) -> str:
        report = self._report
        label = self.name_label(mark)
        mark = report.paint(mark, "se")
        if self._numbered:
            label += report.paint(f"{number:{self._digits}}", "ln") + mark
        if self._with_offsets:
            label += report.paint(f"{offset:{self._digits}}", "bn") + mark
        return label + "\t" if self._aligned and has_text else label

    def name_label(self, mark: str) -> str:
        report = self._report
        if not report.names:
            return ""
        after = "\0" if "Z" in self._call.options else report.paint(mark, "se")
        return report.paint(self._name, "fn") + after

    async def _flush(self) -> None:
        if self._output:
            text, self._output, self._output_size = "".join(self._output), [], 0
            await self._call.write(text)
