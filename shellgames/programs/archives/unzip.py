"""unzip and zipinfo."""

import contextlib
import io
import os
import stat
import struct
import zipfile
import zlib
from datetime import UTC, datetime

from shellgames.kernel.streams import Buffer, Device, Stream
from shellgames.memory.lookup import PATH_BYTES
from shellgames.posix.dates import strftime
from shellgames.posix.errors import Killed, Unsupported
from shellgames.posix.globbing import matches
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.files.common import (
    base_name,
    directory_name,
    ensure_directory,
    join,
    matches_any,
)
from shellgames.programs.registry import program

MEMBERS = 10_000  # the index is read in one go
_PIECE_BYTES = 1 << 14
_NOT_FOUND, _NO_MATCH, _DISK_FULL, _SKIPPED = 9, 11, 50, 81
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError)
_NOT_A_ZIP = (
    "  End-of-central-directory signature not found.  Either this file is not\n"
    "  a zipfile, or it constitutes one disk of a multi-part archive.  In the\n"
    "  latter case the central directory and zipfile comment will be found on\n"
    "  the last disk(s) of this archive."
)


class _Unzip:
    def __init__(self, call: Call) -> None:
        self.call, self.files = call, call.files
        self.flags = "Z" * (call.program == "zipinfo")
        self.values: dict[str, str] = {}
        self.names: list[str] = []
        self.excluded: list[str] = []
        collecting, words = self.names, iter(call.arguments)
        for word in words:
            if word == "-x":
                collecting = self.excluded
            elif word.startswith("-") and (not self.names or word.startswith("-d")):
                for index, letter in enumerate(word[1:], start=2):
                    if letter in "dP":
                        self.values[letter] = word[index:] or next(words, "")
                        break
                    self.flags += letter
            else:
                collecting.append(word)
        if not self.names or set(self.flags) - set("ltvpcoqnjuaXKCZ1"):
            raise Unsupported("must specify a zipfile, and valid options")
        self.quiet = "q" in self.flags or "p" in self.flags or "1" in self.flags
        self.replaces = "A" if "o" in self.flags else "N" if "n" in self.flags else ""

    async def run(self) -> int:
        name, *patterns = self.names
        paths = [name + ending for ending in ("", ".zip", ".ZIP")]
        readable = [
            p for p in paths if self.files.access(p, os.R_OK) and not self.files.is_directory(p)
        ]
        for path in readable:
            content = await self.call.read_file(path, invent=False)
            if content.count(b"PK\x01\x02") > MEMBERS:
                raise Killed
            await self._say(f"Archive:  {path}")
            try:
                archive = zipfile.ZipFile(io.BytesIO(content))
            except (*_DAMAGE, NotImplementedError):
                await self.call.print(*[f"[{path}]"] * self.quiet, _NOT_A_ZIP)
            else:
                return await self._work(archive, path, len(content), patterns)
        problem = f"cannot find or open {name}, {paths[1]} or {paths[2]}."
        if readable:
            problem = f"cannot find zipfile directory in one of {name} or\n"
            problem += f"        {paths[1]}, and cannot find {paths[2]}, period."
        self.call.write_error(f"{self.call.program}:  {problem}\n")
        return _NOT_FOUND

    async def _say(self, line: str) -> None:
        if not self.quiet:
            await self.call.print(line)

    async def _work(
        self, archive: zipfile.ZipFile, path: str, size: int, patterns: list[str]
    ) -> int:
        call, members, unused = self.call, [], dict.fromkeys(patterns)
        for member in archive.infolist():
            wanted = not patterns
            for pattern in patterns:
                if matches(pattern, member.filename, ignore_case="C" in self.flags):
                    wanted = True
                    unused.pop(pattern, None)
                await call.checkpoint()
            if wanted and not await matches_any(call, self.excluded, member.filename):
                members.append(member)
        if set(self.flags) & set("lvZ"):
            await self._list(members, size)
            return 0 if members else _NO_MATCH
        if not self._make_destination():
            return 2
        for member in members:
            await call.checkpoint()
            await self._take(archive, member)
            if call.status == _DISK_FULL:
                return call.status
        for pattern in unused:
            call.write_error(f"caution: filename not matched:  {pattern}\n")
            call.status = _NO_MATCH
        if "t" in self.flags:
            verdict = (
                "At least one error was detected in"
                if call.status
                else "No errors detected in compressed data of"
            )
            await call.print(f"{verdict} {path}.")
        return call.status

    def _make_destination(self) -> bool:
        directory = self.values.get("d", ".")
        try:
            if not self.files.is_directory(directory):
                self.files.make_directory(directory)
        except OSError as error:
            subject = f"checkdir:  cannot create extraction directory: {directory}"
            self.call.write_error(f"{subject}\n           {error.strerror}\n")
            return False
        return True

    async def _take(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        call, name = self.call, member.filename
        verb = " extracting" if member.compress_type == zipfile.ZIP_STORED else "  inflating"
        if "t" in self.flags:
            if await self._pour(archive, member, Device()):
                await self._say(f"    testing: {name:22}   OK")
            return
        if "p" in self.flags or "c" in self.flags:
            await self._say(f"{verb}: {name:22}  ")
            await self._pour(archive, member, call.stdout)
            await self._say("")
            return
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        path = base_name(name) if "j" in self.flags else "/".join(parts)
        path = join(self.values["d"], path) if "d" in self.values else path
        try:
            if not name.endswith("/"):
                await self._extract(archive, member, path, verb)
            elif "j" not in self.flags and not self.files.is_directory(path):
                await ensure_directory(call, path)
                await self._say(f"   creating: {path}/")
        except OSError as error:
            full = f"\n{path}:  write error (disk full?).  Continue? (y/n/^C) \n"
            refused = f"error:  cannot create {path}\n        {error.strerror}\n"
            call.write_error(refused if error.filename else full)
            call.status = 2 if error.filename else _DISK_FULL

    async def _extract(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: str, verb: str
    ) -> None:
        files, mode = self.files, member.external_attr >> 16
        if files.probe(path, follow=False):
            if not await self._may_replace(path):
                return
            files.unlink(path)
        await ensure_directory(self.call, directory_name(path))
        if stat.S_ISLNK(mode) and member.file_size < PATH_BYTES:
            await self._pour(archive, member, link := Buffer())
            files.symlink(decode(link.written), path)
            await self._say(f"    linking: {path:22}  -> {decode(link.written)} ")
            return
        target = await self.call.process.open(path, os.O_WRONLY | os.O_CREAT)
        try:
            sound = await self._pour(archive, member, target)
        finally:
            target.release()
        if not sound:
            files.unlink(path)
            return
        await self._say(f"{verb}: {path:22}  ")
        files.chmod(path, mode & 0o777 or 0o644)
        files.set_times(path, _time(member), _time(member))

    async def _may_replace(self, path: str) -> bool:
        while not self.replaces:
            self.call.write_error(f"replace {path}? [y]es, [n]o, [A]ll, [N]one, [r]ename: ")
            answer = decode(await self.call.stdin.readline())
            if not answer:
                self.call.write_error(' NULL\n(EOF or read error, treating as "[N]one" ...)\n')
                self.replaces, self.call.status = "N", 1
            elif answer[0] in "AN":
                self.replaces = answer[0]
            elif answer[0] in "yYn":
                return answer[0] != "n"
            else:
                self.call.write_error(f"error:  invalid response [{answer.strip() or '{ENTER}'}]\n")
                await self.call.checkpoint()
        return self.replaces == "A"

    async def _pour(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Stream
    ) -> bool:
        call, label = self.call, f"   skipping: {member.filename:22}  "
        # The library would unpack the other methods with no bound on the size.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            problem, status = (
                f"{label}unsupported compression method {member.compress_type}",
                _SKIPPED,
            )
        else:
            try:
                with archive.open(member, pwd=encode(self.values.get("P", ""))) as source:
                    while piece := source.read(_PIECE_BYTES):
                        await target.write(piece)
                        await call.checkpoint()
                return True
            except RuntimeError:
                problem, status = f"{label}incorrect password", _SKIPPED + 1
            except _DAMAGE:
                problem, status = "  error:  invalid compressed data to inflate", 2
        call.write_error(f"{problem}\n")
        call.status = status
        return False

    async def _list(self, members: list[zipfile.ZipInfo], size: int) -> None:
        if "1" in self.flags:
            await self.call.print(*(member.filename for member in members))
            return
        plain = sum(member.file_size for member in members)
        packed = sum(member.compress_size for member in members)
        count = f"{len(members)} file{'s' * (len(members) != 1)}"
        if "Z" in self.flags:
            head, row = (
                [f"Zip file size: {size} bytes, number of entries: {len(members)}"],
                _info_row,
            )
            sizes = f"{plain} bytes uncompressed, {packed} bytes compressed"
            foot = [f"{count}, {sizes}:  {_saved(plain, packed):.1f}%"]
        elif "v" in self.flags:
            head, row = (
                [" Length   Method    Size  Cmpr    Date    Time   CRC-32   Name"],
                _long_row,
            )
            head.append("--------  ------  ------- ---- ---------- ----- --------  ----")
            foot = [f"--------          -------  ---{'':28}-------"]
            foot.append(f"{plain:8}         {packed:8} {_saved(plain, packed):3.0f}%{'':28}{count}")
        else:
            head, row = ["  Length      Date    Time    Name"], _short_row
            head.append("---------  ---------- -----   ----")
            foot = [f"---------{'':21}-------", f"{plain:9}{'':21}{count}"]
        framed = self.flags.count("q") < 2
        await self.call.print(*head * framed)
        for member in members:
            await self.call.print(row(member))
        await self.call.print(*foot * framed)


def _time(member: zipfile.ZipInfo) -> float:
    extra, at = member.extra, 0
    while at + 9 <= len(extra):
        kind, size, present, seconds = struct.unpack_from("<2sHBi", extra, at)
        if kind == b"UT" and size >= 5 and present & 1:  # Unix time, which outranks the DOS time
            return float(seconds)
        at += 4 + size
    with contextlib.suppress(ValueError):
        return datetime(*member.date_time, tzinfo=UTC).timestamp()
    return datetime(1980, 1, 1, tzinfo=UTC).timestamp()


def _saved(plain: int, packed: int) -> float:
    return 100 * (plain - packed) / plain if plain else 0


def _short_row(member: zipfile.ZipInfo) -> str:
    return f"{member.file_size:9}  {strftime('%F %R', _time(member))}   {member.filename}"


def _long_row(member: zipfile.ZipInfo) -> str:
    plain, packed = member.file_size, member.compress_size
    sizes = f"{plain:8}  {'Defl:N' if member.compress_type else 'Stored'} {packed:8}"
    when = strftime("%F %R", _time(member))
    return f"{sizes} {_saved(plain, packed):3.0f}% {when} {member.CRC:08x}  {member.filename}"


def _info_row(member: zipfile.ZipInfo) -> str:
    origin = f"{stat.filemode(member.external_attr >> 16)} {member.create_version / 10:4.1f} unx"
    kind = f"{'bt'[member.internal_attr & 1]}{'x' if member.extra else '-'}"
    method, when = (
        "defN" if member.compress_type else "stor",
        strftime("%y-%b-%d %R", _time(member)),
    )
    return f"{origin} {member.file_size:8} {kind} {method} {when} {member.filename}"


@program("unzip", "zipinfo", hint="", failure_status=10, files_only=True)
async def unzip(call: Call) -> int:
    return await _Unzip(call).run()
