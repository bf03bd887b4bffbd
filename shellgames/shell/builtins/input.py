"""`read` and `mapfile`."""

import asyncio
import contextlib
import re
import signal

from shellgames.kernel.stopping import until_in_front
from shellgames.kernel.streams import PipeEnd, Stream
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode, encode
from shellgames.shell.assignment import (
    Element,
    assign,
    assign_array,
    assign_reference,
    converted,
    written_subscript,
)
from shellgames.shell.builtins.registry import MISUSE, Invocation, builtin
from shellgames.shell.errors import ShellError
from shellgames.shell.expansion.chunks import WHITE_SPACE, separator
from shellgames.shell.limits import FIELDS, STRING_CHARACTERS
from shellgames.shell.quoting import single_quoted

TIMED_OUT = 128 + signal.SIGALRM
_FORK_S = 0.002  # by which a writer that started with the reader would have written
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+")
_ESCAPED = re.compile(r"\\(.?)", re.DOTALL)


def _stream(call: Invocation) -> Stream:
    given = call.options.get("u")
    number = 0 if given is None else call.number(given, "invalid file descriptor specification")
    if given is not None and number not in call.shell.process.descriptors:
        raise ShellError(f"{number}: invalid file descriptor: Bad file descriptor")
    return call.shell.process.stream(number)


def _count(call: Invocation, letter: str, complaint: str) -> int | None:
    given = call.options.get(letter)
    if given is not None and call.number(given, complaint) < 0:
        raise ShellError(f"{given}: {complaint}")
    return None if given is None else int(given)


def _delimiter(call: Invocation) -> bytes:
    return encode(call.options.get("d", "\n"))[:1] or b"\0"


class _Record:
    """What `read` has got so far, which it keeps if its time runs out."""

    def __init__(self, call: Invocation, stream: Stream) -> None:
        self._call, self._stream = call, stream
        self._raw = "r" in call.options
        self._delimiter = b"" if "N" in call.options else _delimiter(call)
        self.data = bytearray()

    async def read_line(self) -> bool:
        """Say whether the delimiter came before the end of input."""
        while True:
            line = await self._stream.readline(self._delimiter)
            complete = line.endswith(self._delimiter)
            line = line.removesuffix(self._delimiter)
            self.data += line
            if not complete or self._raw or (len(line) - len(line.rstrip(b"\\"))) % 2 == 0:
                return complete
            self.data += self._delimiter
            await self._pause()

    async def read_characters(self, count: int) -> bool:
        escaped, wide = False, len(self._call.shell.characters("é")) == 1
        while count > 0:
            character = await self._stream.read(1)
            if not character or (character == self._delimiter and not escaped):
                return bool(character)
            for lowest in (0xC2, 0xE0, 0xF0):  # the first bytes of ever longer characters
                character += await self._stream.read(1) if wide and character[0] >= lowest else b""
            self.data += character
            continued = escaped and character == b"\n"
            escaped = character == b"\\" and not (self._raw or escaped)
            if not (escaped or continued or character == b"\0"):
                count -= 1
            await self._pause()
        return True

    async def _pause(self) -> None:
        if len(self.data) > STRING_CHARACTERS:
            raise Killed
        await self._call.shell.checkpoint()


async def _fill(call: Invocation, record: _Record, stream: Stream) -> bool:
    count = _count(call, "N" if "N" in call.options else "n", "invalid number")
    if not stream.is_terminal:
        return await (record.read_line() if count is None else record.read_characters(count))
    terminal = call.shell.process.terminal
    with contextlib.ExitStack() as stack:
        call.shell.write_error(call.options.get("p", ""))
        if terminal and stream is terminal and "s" in call.options:
            stack.callback(setattr, terminal, "echo", terminal.echo)
            terminal.echo = False
        if count is None:
            return await record.read_line()
        if terminal and stream is terminal:
            return await _read_keys(call, record, count)
        return await record.read_characters(count)


async def _read_keys(call: Invocation, record: _Record, count: int) -> bool:
    terminal = call.shell.process.terminal
    assert terminal is not None
    await until_in_front(terminal)
    with terminal.raw():
        while len(record.data) < count:
            key = await terminal.read(1)
            if key == b"\x03":
                raise Killed(signal.SIGINT)
            if terminal.echo:
                terminal.write_now(b"\r\n" if key in (b"\r", b"\n") else key)
            if key in (b"", b"\r", b"\n"):
                return bool(key)
            record.data += key
            await call.shell.checkpoint()
    return True


@builtin(
    "read [-ers] [-a array] [-d delim] [-i text] [-n nchars] [-N nchars] [-p prompt] [-t timeout]"
    " [-u fd] [name ...]",
    "ersa:d:i:n:N:p:t:u:",
)
async def read(call: Invocation) -> int:
    seconds, stream = call.options.get("t"), _stream(call)
    seconds = "0" if seconds == "" else seconds
    if call.shell.dash and not call.shell.ash and not call.operands:
        raise ShellError("arg count", MISUSE)
    if seconds is not None and not _SECONDS.fullmatch(seconds):
        raise ShellError(f"{seconds}: invalid timeout specification")
    if seconds is not None and float(seconds) == 0:
        return int(stream.is_terminal or not await _is_ready(stream, _FORK_S))
    if seconds is None and _SECONDS.fullmatch(default := call.shell.variables.get("TMOUT") or ""):
        seconds = default
    for name in [*call.operands[:1], *call.options.all("a")]:
        call.require_name(name, subscript=name in call.operands)
    for name in call.operands:  # before any input is lost to `Unexpanded`
        written_subscript(call.shell, name.partition("[")[2][:-1])
    if (array := call.options.get("a")) and "A" in call.shell.variables.flags(array):
        raise ShellError(f"{array}: not an indexed array")
    record = _Record(call, stream)
    try:
        patience_s = float(seconds or 0)
        async with asyncio.timeout(patience_s) if patience_s else contextlib.nullcontext():
            status = int(not await _fill(call, record, stream))
    except TimeoutError:
        status = TIMED_OUT
        if isinstance(stream, PipeEnd) and await _is_ready(stream, 0):
            line, _, rest = (await stream.read()).partition(_delimiter(call))
            record.data += line
            stream.unread(rest)
    except OSError as error:
        raise ShellError(f"read error: {call.options.get('u', '0')}: {error.strerror}") from None
    await _distribute(call, decode(record.data.replace(b"\0", b"")))
    return status


async def _is_ready(stream: Stream, patience_s: float) -> bool:
    if not isinstance(stream, PipeEnd):
        return True
    try:
        async with asyncio.timeout(patience_s):
            stream.unread(await stream.read())
    except OSError:  # which a timeout is
        return False
    return True


async def _distribute(call: Invocation, line: str) -> None:
    shell, names = call.shell, call.operands
    ifs = "" if "N" in call.options else shell.ifs
    # Escaped characters are hidden from splitting in a copy of the same length.
    text = masked = line
    if "r" not in call.options and "\\" in line:
        if line.count("\\") > FIELDS:
            raise Killed
        text = _ESCAPED.sub(lambda match: match[1].strip("\n"), line)
        masked = _ESCAPED.sub(lambda match: "\0" * len(match[1].strip("\n")), line)
    array = call.options.get("a")
    if array is None and not names:
        assign(shell, "REPLY", text)
        return
    blanks = "".join([each for each in WHITE_SPACE if each in ifs])
    position, end = len(masked) - len(masked.lstrip(blanks)), len(masked.rstrip(blanks))
    fields: list[str] = []
    for match in separator(ifs).finditer(masked, position, max(position, end)):
        if array is None and len(fields) == len(names) - 1 and match.end() < end:
            break
        fields.append(text[position : match.start()])
        position = match.end()
        if len(fields) > FIELDS:
            raise Killed
        await shell.checkpoint()
    fields += [text[position:end]] if position < end else []
    if array is not None:
        await assign_array(shell, array, [Element(None, each) for each in fields])
        return
    for index, name in enumerate(names):
        call.require_name(name, subscript=True)
        assign_reference(shell, name, fields[index] if index < len(fields) else "")


_MAPFILE = (
    "[-d delim] [-n count] [-O origin] [-s count] [-t] [-u fd] [-C callback] [-c quantum] [array]"
)


@builtin(f"mapfile {_MAPFILE}", "d:n:O:s:tu:C:c:", in_dash=False)
@builtin(f"readarray {_MAPFILE}", "d:n:O:s:tu:C:c:", in_dash=False)
async def mapfile(call: Invocation) -> int:
    shell, stream, delimiter = call.shell, _stream(call), _delimiter(call)
    name = call.operands[0] if call.operands else "MAPFILE"
    call.require_name(name)
    name = shell.variables.resolve(name)
    limit, origin = (
        _count(call, "n", "invalid line count"),
        _count(call, "O", "invalid array origin"),
    )
    if (quantum := _count(call, "c", "invalid callback quantum")) == 0:
        raise ShellError("0: invalid callback quantum")
    quantum = quantum or 5000
    count = -(_count(call, "s", "invalid line count") or 0)
    if "A" in shell.variables.flags(name):
        raise ShellError(f"{name}: not an indexed array")
    if origin is None:
        shell.variables.set_array(name)
    with contextlib.suppress(OSError):
        while not (limit and count >= limit) and (line := await stream.readline(delimiter)):
            line = line.removesuffix(delimiter) if "t" in call.options else line
            index, value = (origin or 0) + count, decode(line.partition(b"\0")[0])
            count += 1
            if count > 0:
                if count % quantum == 0 and (callback := call.options.get("C")):
                    await shell.run_text(f"{callback} {index} {single_quoted(value)}", "mapfile")
                value = converted(shell, shell.variables.flags(name), "", value)
                shell.variables.set_element(name, index, value)
            await shell.checkpoint()
    return 0
