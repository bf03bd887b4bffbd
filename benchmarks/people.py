"""What speculation saves on people's sessions that the predictor never saw: the paper's figure 3.

    python -m benchmarks.people TRACES.jsonl [--profile paper|hybrid] [--hold-out FIELD]

Every fifth session is typed, once without speculation and once with it, and the predictor learns
from the others only. With --hold-out, those that share the first session's FIELD are typed. Each
runs in this process on a host of its own, with no farm cache.

The model is scripted and takes a second for each request. Its refiner suggests nothing. It says
that any line changes the machine, but for those of programs that only read, so earlier answers go
out of date as they would with a real model.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import time
from collections import Counter
from pathlib import Path

from evaluation.cases import json_lines
from shellgames.events import CacheLookup, ModelCalled
from shellgames.programs.registry import all_programs
from shellgames.speculation.names import program_name
from shellgames.speculation.predictor import Predictor, Trail
from tests.support.generation import staged

MODEL_S = 1
PATIENCE_S = 5
UNTAUGHT = b'{"version": 1, "names": {}, "lines": {}}'  # the shipped counts know these sessions
READERS = "ls ll cat pwd cd man clear whoami id ifconfig ip nmap ping find grep less help history"


def model(seen):
    if seen.role == "synthesis":
        return {
            "lasting": program_name(json.loads(seen.question)["command"]) not in READERS.split()
        }
    return {"stdout": "ok"}


async def type_session(stage, number, lines, arguments):
    """Return the wait for each line, and the visitor."""
    await asyncio.sleep(number * 0.37 % arguments.think)
    shell, waits = await stage.visit(host=f"192.0.2.{number % 250 + 1}"), []
    for line in lines[: arguments.lines]:
        await asyncio.sleep(arguments.think)
        started, before = time.perf_counter(), len(shell.logged(CacheLookup))
        try:
            await asyncio.wait_for(shell.run(line), PATIENCE_S)
        except TimeoutError:
            if arguments.profile == "paper":  # where no line runs, so that none can hang
                raise SystemExit(f"{line!r} took {PATIENCE_S} s; the machine is too busy") from None
            await shell.interrupt()
        asked = len(shell.logged(CacheLookup)) > before
        waits.append(time.perf_counter() - started if asked else 0)
        for key in (b"\x03", b"\x18n", b"\x1b:q!\r", b"q", b""):  # out of whatever asks for input
            if shell.terminal.want and not shell.terminal.want.resume:
                await shell.type(key)
        if shell.terminal.exit:
            break
    return waits, shell


async def measure(typed, predictor, arguments, *, speculation):
    settings = {"profile": arguments.profile, "farm_cache": False, "learning": False}
    traits = {"guesses": arguments.k, "concurrency": 1000}
    async with staged(model, MODEL_S, traits, speculation=speculation, **settings) as stage:
        stage.routes.learning = Taught(predictor)
        await (await stage.visit()).run("id")  # the first request imports the model's client
        runs = await asyncio.gather(
            *(type_session(stage, *each, arguments) for each in enumerate(typed))
        )
    waits = [each for each, _ in runs]
    found = Counter(each.result for _, shell in runs for each in shell.logged(CacheLookup))
    tokens = Counter()
    for call in (each for _, shell in runs for each in shell.logged(ModelCalled)):
        tokens["guesses" if call.speculative else "commands"] += (
            call.prompt_tokens + call.completion_tokens
        )
    mean = statistics.mean(itertools.chain(*waits))
    sums = {
        length: round(
            statistics.mean(sum(each[:length]) for each in waits if len(each) >= length), 1
        )
        for length in range(5, max(map(len, waits)) + 1, 5)
    }
    print(f"speculation {'on' if speculation else 'off'}: {sum(map(len, waits))} lines,")
    print(f"  mean wait {mean:.3f} s, {dict(found)}, tokens {dict(tokens)}")
    print(f"  seconds waited, by number of lines: {sums}", flush=True)
    return mean


class Taught:
    def __init__(self, predictor):
        self._predictor = predictor

    async def predictor(self):
        return self._predictor


async def taught(sessions, profile):
    """Learn each session, with the model credited for the lines that it would be asked about."""
    predictor, names = Predictor(UNTAUGHT), {}
    async with staged(guard="off") as stage:
        shell = await stage.visit()
        for lines in sessions:
            trail = Trail()
            for name in map(program_name, lines) if profile == "hybrid" else ():
                if name not in names and name.isalnum():
                    before = len(shell.logged(CacheLookup))
                    await shell.execute(f"timeout 1 {name} x </dev/null")
                    names[name] = len(shell.logged(CacheLookup)) > before
            predictor.learn(
                trail.add(
                    line, generated=profile == "paper" or names.get(program_name(line), False)
                )
                for line in lines
            )
    return predictor


async def main(arguments):
    rows = [row for _, row in json_lines(arguments.traces)]
    field, typed, others = arguments.hold_out, [], []
    for index, row in enumerate(rows):
        is_typed = row[field] == rows[0][field] if field else index % 5 == 0
        lines = [line for line in row["commands"] if line.isprintable() and line.strip()]
        (typed if is_typed else others).append([line for line in lines if line != "exit"])
    all_programs()  # or the first line would wait for their import
    predictor = await taught(others, arguments.profile)
    typed = [lines for lines in typed if lines][: arguments.sessions]
    off, on = [
        await measure(typed, predictor, arguments, speculation=each) for each in (False, True)
    ]
    print(f"{len(typed)} sessions: {1 - on / off:.1%} less wait")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traces", type=Path)
    parser.add_argument("--profile", choices=("paper", "hybrid"), default="paper")
    parser.add_argument("--hold-out", metavar="FIELD")
    parser.add_argument("--sessions", type=int, default=30)
    parser.add_argument("--lines", type=int, default=30, help="of each session")
    parser.add_argument("--think", type=float, default=6, help="seconds before each line")
    parser.add_argument("--k", type=int, default=5)
    asyncio.run(main(parser.parse_args()))
