"""Any text is either run or refused, and what is printed parses to the same commands."""

import json
import random

from shellgames.posix.errors import Killed
from shellgames.shell.errors import ParseError
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import parse
from shellgames.shell.syntax.printer import format_function
from tests.support.shell import CASES

SEED = 52
SLOW = (
    "sleep",
    "while",
    "until",
    "for ((",
    "fifo",
    "seq 4",
    "coproc",
    "yes",
    "kill",
    "fib",
    "f; }",
)
PIECES = [*"$(){}[]<>|&;'\"`\\\n#!*?~=-+/%:@,. 01ax", "$(", "${", "$((", "))", "<<", "[[ ", " ]]"]
PIECES += ["if ", "then ", "fi", "for ", " in ", "do ", "done", "case ", "esac", "é", "\udcff", "²"]


def recorded_lines():
    cases = (
        line for path in sorted(CASES.glob("bash-*")) for line in path.read_bytes().splitlines()
    )
    return [step["input"] for case in map(json.loads, cases) for step in case["steps"]]


def mutated(line, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(line) + 1)
        line = line[:at] + chance.choice(PIECES) + line[at + chance.randint(0, 2) :]
    return line


def test_a_printed_function_reads_back_as_itself():
    checked = 0
    for line in recorded_lines():
        try:
            function = parse(f"f() {{ {line}\n}}")
        except ParseError:
            continue
        if isinstance(function, tree.Function):
            text = format_function(function)
            assert format_function(parse(text)) == text
            checked += 1
    assert checked > 300


def test_damaged_lines_parse_or_are_refused():
    chance, refused = random.Random(SEED), 0
    lines = recorded_lines()
    for _ in range(3000):
        try:
            parse(mutated(chance.choice(lines), chance))
        except (ParseError, Killed):
            refused += 1
    assert 300 < refused < 2700


async def test_damaged_lines_never_meet_a_fault(shell):
    chance = random.Random(SEED)
    lines = [line for line in recorded_lines() if not any(slow in line for slow in SLOW)]
    for _ in range(400):
        line = mutated(chance.choice(lines), chance)
        assert (await shell.execute(f"cd /tmp\n{line}")).status != 139, line


def test_walk_visits_commands_in_the_order_of_the_source():
    nodes = tree.walk(parse("a $(b) | c; if d; then x=`no`$(e); fi"))
    simple = [node for node in nodes if isinstance(node, tree.Simple) and node.words]
    assert [node.words[0].literal for node in simple] == [*"abcde"]
