"""How often `sessions --json` gives the right ATT&CK techniques for lines typed into a decoy.

    python -m benchmarks.techniques [FILE]

A session is right if it gets every id of `must`, and none but those and the ones of `may`. The
sessions in techniques.jsonl are model-written and model-labelled, and led to many of the rules.
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

from tests.support.catch import listed, write_visit
from tests.support.shell import open_shell


async def techniques_of(cases):
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(cases):
            shell = await open_shell(case.get("user", "root"))
            for line in case["lines"]:
                await shell.run(line)
            await shell.close()
            write_visit(Path(scratch), f"s{number}", *shell.events, at=number * 1000)
        return [{*each["techniques"]} for each in listed(scratch)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    cases = [*map(json.loads, parser.parse_args().file.read_text().splitlines())]
    right = 0
    for case, found in zip(cases, asyncio.run(techniques_of(cases)), strict=True):
        missing, extra = {*case["must"]} - found, found - {*case["must"], *case.get("may", ())}
        if missing or extra:
            print(f"missing {sorted(missing)}, extra {sorted(extra)}: {case['lines']}")
        else:
            right += 1
    print(f"{right} of {len(cases)} are right")
