"""Two visitors on a real farm. The first waits for the model, and so teaches the predictor.

The second has another file, so the first one's answer is of no use there, and must be guessed anew.
All that is printed comes from the visitors' terminals and the farm's event log.
"""

import asyncio
import contextlib
import secrets
import signal
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from cluster.control import ask
from evaluation.terminals.prompted import NoPrompt
from evaluation.terminals.ssh import SshTerminal, Target
from shellgames.analysis.entries import Entry
from shellgames.analysis.following import Follower
from shellgames.errors import OperatorError
from shellgames.events import CacheLookup, GuardVerdict, ModelCalled, Speculated
from shellgames.posix.text import printable

HOST = "127.0.0.1"
FILES = {"127.0.0.2": "deploy ALL=(ALL) ALL", "127.0.0.3": "www-data ALL=NOPASSWD: ALL"}
LINES = ("echo '{}' > /tmp/rule", "visudo -c -f /tmp/rule", "systemd-analyze timespan 90s")
PATIENCE_S = 3600  # the model's own deadline comes first
LOG_S = 0.5  # for events to reach the file
ORIGINS = {
    "miss": "the model answered",
    "hit": "cache hit: the answer was ready",
    "joined": "its guess was still running",
    "farm": "cache hit: another visitor had asked",
}


async def demonstrate(spec: str) -> None:
    if task := asyncio.current_task():
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with (
        tempfile.TemporaryDirectory(prefix="shellgames-demo-") as folder,
        contextlib.suppress(asyncio.CancelledError),
    ):
        async with _farm(spec, Path(folder)) as target:
            with contextlib.closing(Follower(Path(folder), lambda entry: True)) as log:
                first, second = FILES
                waits = await _visit(target, first, [0] * len(LINES), log)
                # A guess takes as long as the command would, so it needs such a pause.
                later = await _visit(target, second, [0, *(1 + 1.5 * s for s in waits[1:])], log)
        print(f"\nThe first visitor waited {sum(waits):.2f} s, and the second {sum(later):.2f} s.")


@contextlib.asynccontextmanager
async def _farm(spec: str, data_dir: Path) -> AsyncIterator[Target]:
    with socket.create_server((HOST, 0)) as free:
        target = Target(HOST, free.getsockname()[1], "root", secrets.token_hex(8))
    serve = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "cluster", "serve", "--data-dir", data_dir, "--model", spec),
        *("--listen", f"{HOST}:{target.port}", "--login", f"{target.user}:{target.password}"),
        *("--sandbox", "none"),  # which would run these programs itself
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert serve.stdout
        if not await serve.stdout.readline():  # the greeting
            raise OperatorError("the farm did not start")
        print(f"The farm is up. Waiting for the model {spec}.", flush=True)
        await asyncio.to_thread(ask, data_dir, "model.set", spec=spec)
        yield target
    finally:
        with contextlib.suppress(ProcessLookupError):
            serve.terminate()
        await serve.communicate()


async def _visit(
    target: Target, source: str, pauses: Sequence[float], log: Follower
) -> list[float]:
    """Type each line after its pause, and return the waits."""

    async def report() -> None:
        await asyncio.sleep(LOG_S)
        for entry, _ in log.news():
            if entry.record["src_ip"] == source and (note := _note(entry)):
                print(f"    [{note}]", flush=True)

    print(f"\nA visitor logs in from {source}.")
    waits = []
    async with contextlib.AsyncExitStack() as stack:
        terminal = SshTerminal(target, source, PATIENCE_S)
        stack.push_async_callback(terminal.close)
        try:
            await terminal.log_in()
        except NoPrompt as error:
            raise OperatorError(f"no shell at {target}: {error}") from None
        for line, pause in zip(LINES, pauses, strict=True):
            if pause:
                print(f"    [the visitor thinks for {pause:.0f} s]", flush=True)
                await asyncio.sleep(pause)
                await report()
            print(f"# {(line := line.format(FILES[source]))}", flush=True)
            started = time.perf_counter()
            answer = await terminal.type(line)
            waits.append(time.perf_counter() - started)
            print(printable(answer.output), end="")
            await report()
    return waits


def _note(entry: Entry) -> str | None:
    record = entry.record
    if entry.kind is Speculated:
        return f"guessing: {'; '.join(record['candidates'])}"
    if entry.kind is CacheLookup:
        return f"{ORIGINS[record['result']]}; waited {record['wait_ms'] / 1000:.2f} s"
    if entry.kind is GuardVerdict and record["verdict"] != "benign":
        return f"the guard blocked the answer: {record['reason']}"
    if entry.kind is ModelCalled:
        call = f"{record['role']} call{' for a guess' * record['speculative']}"
        tokens = record["prompt_tokens"] + record["completion_tokens"]
        return f"{call}: {record['outcome']}, {tokens} tokens, {record['duration_ms'] / 1000:.1f} s"
    return None
