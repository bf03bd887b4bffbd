"""Type recorded sessions into a whole farm over SSH, with a scripted model, and look for faults.

    python -m benchmarks.replay TRACE.jsonl...

A trace has one session a line: {"id", "commands": [...]}. The status is 1 if a command hung, or if
a traceback reached a visitor or the operator, a fault was logged, or an actor was lost.
"""

import asyncio
import contextlib
import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.farm import Farm
from tests.support.scripted import ScriptedEndpoint

AT_ONCE = 16
BUSY_S = 3  # without a prompt by then, a person would try the next key
WAYS_OUT = [b"\x03", b"\x04", b"q", b"\x03", b"\x03", b"\x04", b"\x03", b"\x03"]
PROMPT = re.compile(rb"[#$] (\x1b\[[0-9;]*m)?$")
ALARMS = re.compile(r"Traceback|Replacing a session actor")


class Typist:
    def __init__(self, connection):
        self.shown = b""
        self._connection = connection
        self._process = None

    async def type(self, command):
        """Return how the command ended."""
        if self._process is None or self._process.stdout.at_eof():
            self._process = await self._connection.create_process(
                term_type="xterm", term_size=(200, 50), encoding=None
            )
            await self._press(b"", patience_s=BUSY_S * len(WAYS_OUT))
        if await self._press(command.encode() + b"\r"):
            return "answered"
        for key in WAYS_OUT:
            if await self._press(key):
                return "interrupted"
        self._process = None
        return "hung"

    async def _press(self, keys, patience_s=BUSY_S):
        """Say whether a prompt came, or the shell ended."""
        tail = b""
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(keys)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while chunk := await self._process.stdout.read(1 << 16):
                    self.shown += chunk
                    if PROMPT.search(tail := (tail + chunk)[-64:]):
                        break
                return True
        return False


async def replay(farm, sessions):
    counts = Counter()

    async def take_turns(remaining):
        for number, session in remaining:
            async with farm.connect(source=f"127.9.{number >> 8}.{number & 255}") as connection:
                typist = Typist(connection)
                for command in session["commands"]:
                    counts[outcome := await typist.type(command)] += 1
                    if outcome == "hung":
                        print(f"{session['id']}: hung in {command!r}")
            if b"Traceback" in typist.shown:
                print(f"{session['id']}: saw a traceback")
                counts["tracebacks"] += 1

    remaining = enumerate(sessions, 1)
    await asyncio.gather(*(take_turns(remaining) for _ in range(AT_ONCE)))
    return counts


def main(paths):
    sessions = [json.loads(line) for path in paths for line in Path(path).read_bytes().splitlines()]
    with tempfile.TemporaryDirectory() as data_dir, ScriptedEndpoint() as model:
        with Farm(data_dir, "--model", "openai:scripted", environment=model.environment) as farm:
            counts = asyncio.run(replay(farm, sessions))
        faults, alarms = farm.events("shellgames.fault"), ALARMS.findall(farm.output)
        print(*faults, farm.output if alarms else "", sep="\n")
    print(f"{len(sessions)} sessions, {len(model.requests)} model calls, commands: {dict(counts)}")
    return bool(faults or alarms or counts["hung"] or counts["tracebacks"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
