"""Replay recorded sessions with no model and no sandbox, and count what would give the decoy away.

    python -m benchmarks.traces TRACE.jsonl... [--reference COMMAND] [--verbose]

A trace has one session a line: {"id", "commands": [...]}, and "count" if it stands for several.
Each is typed into a terminal. A command is exact if it asked nothing of the model. A session is
clean if none of its commands met a fault, hung, or got a last-resort answer.

With --reference, each session also runs as a script here and on a real Debian 12 host, and is not
clean if a status differs or a program is missing here only. COMMAND gets the script as its last
argument and must run it as root on a fresh, disposable host with no network: traces do harm.
"""

import argparse
import asyncio
import json
import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from shellgames.router import Router, Unavailable
from tests.support.shell import open_shell

BUSY_S = 3  # a command that takes longer is interrupted
HUNG_S = 20  # one that outlasts Ctrl-C by this much has hung
SESSIONS_AT_ONCE = 4
# The fallbacks that do their job. The others, such as nano's, only fail as the real one could.
ANSWER_FROM_STATE = {"systemctl", "journalctl", "dmesg", "nginx", "iptables", "iptables-save"}
ANSWER_FROM_STATE |= {"less", "more", "pager"}
MARK = "@status="
# How a reference in a container fails where a whole machine does not. These are counted apart.
CONTAINED = re.compile(r"/sys/devices/\S+: No such file|not permitted while setting flags")
NOT_FOUND = re.compile(r"([^\s:]+): (?:command )?not found")


class Listener:
    """A model route that notes what it is asked, and never answers."""

    def __init__(self):
        self.asked = []

    async def answer(self, call):
        self.asked.append(call.program)
        raise Unavailable

    async def invent(self, process, path):
        pass

    async def answer_line(self, shell, line):
        return None

    def line_finished(self, shell, line, status):
        pass

    async def close(self):
        pass


@dataclass
class Outcome:
    id: str
    weight: int
    commands: int = 0
    unjudged: int = 0
    inexact: list = field(default_factory=list)  # the first program handed over, of each command
    tells: list = field(default_factory=list)  # (kind, command, detail)


async def type_session(commands, outcome):
    listener = Listener()
    shell = await open_shell(router=Router(listener), columns=120)
    for command in commands:
        if shell.terminal.exit:
            await shell.log_in(120)
        listener.asked.clear()
        outcome.commands += 1
        try:
            await type_command(shell, command)
        except AssertionError as fault:
            outcome.tells.append(("fault", command, str(fault)[-600:]))
        except TimeoutError:
            outcome.tells.append(("hang", command, ""))
            await shell.log_in(120)
        outcome.inexact += listener.asked[:1]
        for name in listener.asked:
            if name not in ANSWER_FROM_STATE:
                outcome.tells.append(("last resort", command, name))
    await shell.close()


async def type_command(shell, command):
    try:
        async with asyncio.timeout(BUSY_S):
            await (shell.interrupt() if command == "^C" else shell.run(command))
    except TimeoutError:
        async with asyncio.timeout(HUNG_S):
            await shell.interrupt()
    if shell.terminal.raw and not shell.terminal.exit:  # a full-screen program, such as top
        async with asyncio.timeout(HUNG_S):
            await shell.type(b"q")


def as_script(commands):
    steps = (f"eval {shlex.quote(each)} </dev/null 2>&1; echo {MARK}$?" for each in commands)
    return "\n".join(["sleep() { :; }", *steps])


def answers(output):
    """Split a script's output into (output, status) for each command."""
    pieces = re.split(rf"{MARK}(\d+)\n", output.decode(errors="replace"))
    return list(zip(pieces[::2], pieces[1::2], strict=False))


async def compare_session(commands, outcome, reference):
    script = as_script(commands)
    host = await asyncio.create_subprocess_exec(*reference, script, stdout=asyncio.subprocess.PIPE)
    real = answers((await host.communicate())[0])
    if host.returncode:
        raise SystemExit(f"{shlex.join(reference)} failed with status {host.returncode}")
    shell = await open_shell()
    try:
        ours = answers((await shell.execute(script)).stdout)
    except (AssertionError, TimeoutError) as error:
        ours = []
        outcome.tells.append(("fault", "(as a script)", repr(error)[-600:]))
    await shell.close()
    for command, (expected, wanted), (output, status) in zip(commands, real, ours, strict=False):
        missing_here, missing_there = ({*NOT_FOUND.findall(text)} for text in (output, expected))
        detail = f"{status} {output[-200:]!r}, but really {wanted} {expected[-200:]!r}"
        if missing_here - missing_there:
            outcome.tells.append(("not found", command, detail))
        elif status != wanted and CONTAINED.search(expected):
            outcome.unjudged += 1
        elif status != wanted and missing_here == missing_there:  # else the persona has more
            outcome.tells.append(("status", command, detail))


async def replay(session, reference, turns):
    outcome = Outcome(session["id"], session.get("count", 1))
    async with turns:
        await type_session(session["commands"], outcome)
        if reference:
            await compare_session(session["commands"], outcome, reference)
    return outcome


def report(name, outcomes, verbose):
    commands = sum(each.commands for each in outcomes)
    inexact = Counter(program for each in outcomes for program in each.inexact)
    clean = [each for each in outcomes if not each.tells]
    weighted = sum(each.weight for each in clean) / sum(each.weight for each in outcomes)
    kinds = Counter(kind for each in outcomes for kind, _, _ in each.tells)
    print(f"{name}: {len(outcomes)} sessions, {commands} commands")
    print(f"  exact commands: {1 - inexact.total() / commands:.1%}; else {inexact.most_common(12)}")
    print(f"  clean sessions: {len(clean) / len(outcomes):.1%} ({weighted:.1%} by count)")
    print(f"  faults: {kinds.pop('fault', 0)}, hangs: {kinds.pop('hang', 0)}, other: {dict(kinds)}")
    if unjudged := sum(each.unjudged for each in outcomes):
        print(f"  not judged, as the reference's container failed them: {unjudged} commands")
    for outcome in outcomes if verbose else ():
        for kind, command, detail in outcome.tells:
            print(f"  {outcome.id} {kind}: {command[:200]}\n      {detail}")


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--reference", type=shlex.split, metavar="COMMAND")
    parser.add_argument("--verbose", action="store_true", help="list what was not clean")
    arguments = parser.parse_args()
    turns = asyncio.Semaphore(SESSIONS_AT_ONCE)
    for path in arguments.traces:
        sessions = map(json.loads, path.read_bytes().splitlines())
        outcomes = await asyncio.gather(*(replay(s, arguments.reference, turns) for s in sessions))
        report(path.name, outcomes, arguments.verbose)


if __name__ == "__main__":
    asyncio.run(main())
