"""vi's reading and writing of files, and what it says of them."""

import contextlib
import errno
import os

from shellgames.posix.text import decode, encode
from shellgames.programs.editors.buffer import Buffer, counted
from shellgames.programs.editors.vi.state import Refused, Vi


def terminated(text: str) -> str:
    return text + "\n" * (text[-1:] not in ("", "\n"))


async def edit(vi: Vi, name: str) -> None:
    """Load a file in place of the text, or start a new one."""
    text, tags = "", []
    vi.options -= {"dos", "readonly"}
    try:
        content = await vi.call.read_file(name)
    except OSError as error:
        reasons = {errno.ENOENT: _new(vi), errno.EISDIR: "is a directory"}
        vi.message = f'"{name}" {reasons.get(error.errno or 0, "[Permission Denied]")}'
    else:
        text = decode(content)
        if not vi.call.files.access(name, os.W_OK):
            vi.options.add("readonly")
            tags.append("[readonly]")
        if text != terminated(text):
            tags.append("[Incomplete last line]" if vi.compatible else "[noeol]")
        if not vi.compatible and 0 < text.count("\r\n") == text.count("\n"):
            vi.options.add("dos")
            text = text.replace("\r\n", "\n")
            tags.append("[dos]")
        vi.message = _summary(vi, name, "".join(tags), content)
    vi.name, vi.is_empty, vi.top = name, not text, 0
    vi.buffer = Buffer(vi.call, terminated(text) or "\n")
    vi.buffer.cursor = vi.first_word(0)


async def read(vi: Vi, name: str) -> str:
    try:
        content = await vi.call.read_file(name)
    except OSError:
        raise Refused(f"E484: Can't open file {name}") from None
    return terminated(decode(content))


async def write(vi: Vi, argument: str, text: str, *, force: bool) -> None:
    files, appends = vi.call.files, argument.startswith(">>")
    if not (name := argument.removeprefix(">>").strip() or vi.name):
        raise Refused("E32: No file name")
    existing = files.probe(name)
    if name == vi.name and "readonly" in vi.options and not force:
        raise Refused("E45: 'readonly' option is set (add ! to override)")
    if name != vi.name and existing and not (force or appends):
        raise Refused("E13: File exists (add ! to override)")
    content = encode(text.replace("\n", "\r\n") if "dos" in vi.options else text)
    try:
        with contextlib.ExitStack() as afterwards:
            if force and existing and not files.access(name, os.W_OK):
                files.chmod(name, existing.permissions | 0o200)
                afterwards.callback(files.chmod, name, existing.permissions & ~0o200)
            files.write(name, content, append=appends)
    except OSError:
        await vi.pause(f'"{name}"', f'"{name}" E212: Can\'t open file for writing')
        raise Refused from None
    vi.name = vi.name or name
    if name == vi.name:
        vi.buffer.mark_saved()
    tags = _new(vi) * (not existing) + "[dos]" * ("dos" in vi.options)
    vi.message = f"{_summary(vi, name, tags, content)} {'appended' if appends else 'written'}"


def _new(vi: Vi) -> str:
    return "[New File]" if vi.compatible else "[New]"


def _summary(vi: Vi, name: str, tags: str, content: bytes) -> str:
    lines, size = content.count(b"\n") + (content[-1:] not in (b"", b"\n")), len(content)
    long = f"{counted(lines, 'line')}, {counted(size, 'byte')}"
    return " ".join(
        filter(None, [f'"{name}"', tags, long if vi.compatible else f"{lines}L, {size}B"])
    )
