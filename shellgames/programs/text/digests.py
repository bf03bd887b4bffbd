"""md5sum and its kin, cksum and sum."""

import functools
import hashlib
import re
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.quoting import curly, quoted_if_needed
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.formats import choose
from shellgames.programs.registry import program
from shellgames.programs.text.counts import parse_count
from shellgames.programs.text.inputs import each_record, fixed_blocks, open_each

_SHA = ("sha1", "sha224", "sha256", "sha384", "sha512")
_ALGORITHMS = {"md5sum": "md5", "b2sum": "blake2b"} | {f"{each}sum": each for each in _SHA}
_OPTIONS = "b|binary c|check tag t|text z|zero ignore-missing quiet status strict w|warn"
_PLAIN = re.compile(r"\s*\\?(?P<sum>[0-9a-fA-F]++) [ *]?(?P<path>.+)")
_TAGGED = re.compile(r"\s*\\?[A-Za-z0-9-]++ ?\((?P<path>.*)\) ?= ?(?P<sum>[0-9a-fA-F]++)")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_WARNINGS = {
    "malformed": ("line is", "lines are", "improperly formatted"),
    "unreadable": ("listed file", "listed files", "could not be read"),
    "different": ("computed checksum", "computed checksums", "did NOT match"),
}


@program(*_ALGORITHMS.keys() - {"b2sum"}, options=_OPTIONS, files_only=True)
@program("b2sum", options=f"{_OPTIONS} l|length=", files_only=True)
async def checksum(call: Call) -> int:
    return await _Digests(call, _ALGORITHMS[call.program]).run(tagged="tag" in call.options)


class _Digests:
    def __init__(self, call: Call, algorithm: str) -> None:
        self._call = call
        self._bits = parse_count(call.options.get("l", "0"), "invalid length") or 512
        self._tag = "BLAKE2b" if algorithm == "blake2b" else algorithm.upper()
        if self._bits % 8 or self._bits > 512:
            raise Failure(f"invalid length: {curly(str(self._bits))}")
        self._tag += f"-{self._bits}" * (self._bits != 512)
        size: dict[str, Any] = {"digest_size": self._bits // 8} if algorithm == "blake2b" else {}
        self._start: Callable[[], Any] = functools.partial(
            hashlib.new, algorithm, usedforsecurity=False, **size
        )

    async def _of(self, stream: Stream) -> str:
        digest = self._start()
        async for chunk in self._call.chunks(stream):
            digest.update(chunk)
        return str(digest.hexdigest())

    async def run(self, *, tagged: bool) -> int:
        call = self._call
        stray = call.options.last_of("ignore-missing", "quiet", "status", "strict")
        if stray and "c" not in call.options:
            raise UsageError(f"the --{stray} option is meaningful only when verifying checksums")
        async for path, stream in open_each(call):
            if "c" in call.options:
                await self._check("standard input" if path == "-" else path, stream)
                continue
            digest, raw = await self._of(stream), "z" in call.options
            name = path if raw else path.replace("\\", "\\\\").replace("\n", "\\n")
            mode = "*" if call.options.last_of("b", "t") == "b" else " "
            line = f"{self._tag} ({name}) = {digest}" if tagged else f"{digest} {mode}{name}"
            await call.write("\\" * (name != path) + line + ("\0" if raw else "\n"))
        return call.status

    async def _check(self, name: str, listing: Stream) -> None:
        call, name = self._call, quoted_if_needed(name)
        outcomes: Counter[str] = Counter()
        async for raw in each_record(call, listing):
            line = decode(raw[:8192]).removesuffix("\r")
            found = _TAGGED.fullmatch(line) or _PLAIN.fullmatch(line)
            if found and len(found["sum"]) == 2 * self._start().digest_size:
                path = found["path"]
                if line.lstrip().startswith("\\"):
                    path = re.sub(r"\\(.)", lambda each: each[1].replace("n", "\n"), path)
                outcomes[await self._verify(path, found["sum"].lower())] += 1
            elif line and not line.startswith("#"):
                outcomes["malformed"] += 1
                if "w" in call.options:
                    call.warn(
                        f"{name}: {outcomes.total()}: "
                        f"improperly formatted {self._tag} checksum line"
                    )
        if outcomes.total() == outcomes["malformed"]:
            call.fail(f"{name}: no properly formatted checksum lines found")
            return
        for outcome, (one, many, what) in _WARNINGS.items():
            if (count := outcomes[outcome]) and "status" not in call.options:
                call.warn(f"WARNING: {count} {one if count == 1 else many} {what}")
        if "ignore-missing" in call.options and not outcomes["same"]:
            call.fail(f"{name}: no file was verified")
        if outcomes["different"] or (outcomes["malformed"] and "strict" in call.options):
            call.status = 1

    async def _verify(self, path: str, expected: str) -> str:
        call, outcome, verdict = self._call, "unreadable", "FAILED open or read"
        if "ignore-missing" in call.options and not call.files.probe(path):
            return "missing"
        async for _, stream in open_each(call, [path]):
            same = await self._of(stream) == expected
            outcome, verdict = ("same", "OK") if same else ("different", "FAILED")
        if "status" not in call.options and not (outcome == "same" and "quiet" in call.options):
            await call.print(f"{path}: {verdict}")
        return outcome


@program("shasum", options=f"{_OPTIONS} a|algorithm=", lacks="0 h U v", files_only=True)
async def shasum(call: Call) -> int:
    algorithm = f"sha{call.options.get('a', '1')}"
    if algorithm not in _SHA:
        raise Unsupported("Unrecognized algorithm")
    return await _Digests(call, algorithm).run(tagged="tag" in call.options)


@program(
    "cksum", options=f"{_OPTIONS} l|length= a|algorithm= untagged", lacks="debug", files_only=True
)
async def cksum(call: Call) -> int:
    choices = f"bsd sysv crc md5 {' '.join(_SHA)} blake2b sm3"
    algorithm = choose(call.options.get("a", "crc"), "--algorithm", choices)
    if algorithm in ("bsd", "sysv", "crc"):
        return await _old_sums(call, algorithm)
    return await _Digests(call, algorithm).run(tagged="untagged" not in call.options)


@program("sum", options="r s|sysv", files_only=True)
async def sum_(call: Call) -> int:
    return await _old_sums(call, "sysv" if call.options.last_of("r", "s") == "s" else "bsd")


async def _old_sums(call: Call, algorithm: str) -> int:
    async for path, stream in open_each(call):
        state, size = 0xFFFFFFFF if algorithm == "crc" else 0, 0
        async for chunk in fixed_blocks(call, stream, 1):
            size += len(chunk)
            if algorithm == "crc":  # POSIX's is zlib's with every bit mirrored
                state = zlib.crc32(chunk.translate(_MIRRORED), state)
            elif algorithm == "sysv":
                state = (state + sum(chunk)) & 0xFFFFFFFF
            else:
                for byte in chunk:
                    state = ((state >> 1) + ((state & 1) << 15) + byte) & 0xFFFF
        await call.print(_old_sum_text(algorithm, state, size) + f" {path}" * bool(call.operands))
    return call.status


def _old_sum_text(algorithm: str, state: int, size: int) -> str:
    if algorithm == "bsd":
        return f"{state:05} {-(-size // 1024):5}"
    if algorithm == "sysv":
        folded = sum(divmod(sum(divmod(state, 1 << 16)), 1 << 16))
        return f"{folded} {-(-size // 512)}"
    length = size.to_bytes((size.bit_length() + 7) // 8, "little")
    mirrored = f"{zlib.crc32(length.translate(_MIRRORED), state):032b}"
    return f"{int(mirrored[::-1], 2)} {size}"
