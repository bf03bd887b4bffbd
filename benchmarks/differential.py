"""Seeded shell programs, run by our shell and by this machine's bash, which should be 5.2.

python -m benchmarks.differential [--seed N] [--programs N]

The programs use only builtins and write no file. Each one that differs is cut down and printed.
"""

import argparse
import asyncio
import random
import re
import shlex
import subprocess
import tempfile

from tests.support.shell import open_shell

START = (
    "a='one two' b= n=3 p=/x/y.tar.gz; l=(p 'q r' '' s); declare -A m=([k]=v); set -- u '' 'v w'"
)
# `<name>` stands for one of that name's choices. The first choice must end the recursion.
GRAMMAR = {
    "name": ["a", "b", "n", "p", "z"],
    "parameter": [
        "a",
        "<name>",
        "<name>",
        "1",
        "2",
        "@",
        "*",
        "l",
        "l[@]",
        "l[*]",
        "l[<sum>]",
        "m[k]",
    ],
    "pattern": ["o", "*", "?", "*.", ".*", "[a-p]", "[!o]*", "' '", '"$b"', "*/", "[[:space:]]"],
    "number": ["1", "0", "2", "7", "n", "z", "$#", "010", "0x1f"],
    "operator": ["+", "-", "*", "%", "/", "<<", "&", "|", "^", "==", "<=", "&&", "||", ","],
    "sum": ["1", "<number>", "<number> <operator> <sum>", "(<sum>)", "!<number>", "n++", "n>1?2:0"],
    "edit": [
        *("", ":-<word>", "-<word>", ":+<word>", "+<word>", "#<pattern>", "##<pattern>"),
        *("%<pattern>", "%%<pattern>", "/<pattern>/<word>", "//<pattern>/<word>", "/#<pattern>/x"),
        *("^", "^^", ",,", ":<number>", ":<number>:<number>", ": -1", "@Q", "@U", "@a", "@A"),
        *("/%<pattern>/<word>", "//<pattern>/&&", ":=<word>", "@E", "@K", "^<pattern>", ":1:-1"),
    ],
    "expansion": [
        "$a",
        "${<parameter><edit>}",
        "${<parameter><edit>}",
        "${#<parameter>}",
        "$((<sum>))",
        *("$<name>", "$@", "$*", "$r", "${!r}", "${!l[@]}", "$?", "$#", "${PIPESTATUS[*]}"),
    ],
    "word": [
        *("x", "''", "'c d'", "<expansion>", "<expansion>", '"<expansion>"', '"<expansion>"'),
        *('"x<expansion>y"', "<expansion><expansion>", "$(echo <word>)", "e{1,2}", "a:b"),
    ],
    "test": [
        *("true", "false", "[ <word> = <word> ]", "[ -n <word> ]", "[[ <word> == <pattern> ]]"),
        *("[[ -v <name> ]]", "((<sum>))", "! [[ -z <word> ]]", "[ $n -lt <number> ]"),
        *("[[ <word> -ge $n ]]", "[[ <word> =~ ^(o|x)?(.*)$ ]]", "[ <word> ]", "[ $a != $b ]"),
    ],
    "command": [
        *["echo $?", *["printf '[%s]' <word> <word>; echo"] * 6],
        *("<name>=<word>", "<name>+=<word>", "l+=(<word>)", "l[<sum>]=<word>", "m[k]+=<word>"),
        *("unset <name>", "unset 'l[<number>]'", "shift", "set -- <word> <word>", "IFS=:", "IFS="),
        *("declare -p <name> l m", "declare -u <name>", "read -r a b <<< <word>", "let '<sum>'"),
        *("if <test>; then <command>; else <command>; fi", "<test> && { <command>; }"),
        *("for z in <word> <word>; do <command>; done", "( <command> )", "<test>; echo $?"),
        "case <word> in <pattern>) <command>;; *) echo no;; esac",
        "f() { local <name>=<word>; echo <word>; }; f <word>",
        *("g() { <command>; return <number>; }; <name>=<word> g <word>", "((<name> += <sum>))"),
        *("declare -n r=<name>", "r=<word>", "declare -i <name>", "readonly z", "unset IFS"),
        *("l=(<word> [<number>]=<word>)", "m+=([<word>]=<word>)", "read -a l <<< <word>"),
        *("for ((n = 0; n < 2; n++)); do echo <word>; done", "set -u", "set -e", "IFS=' o'"),
        *("trap 'echo failed $?' ERR", "printf -v <name> %q <word>", "eval 'echo <number>'"),
        *(
            "getopts x:y b -y <word>; echo $? $b $OPTIND",
            ": | { <command>; }",
            "export <name>",
        ),
        "while <test>; do <command>; break; done",
    ],
}
DEPTH = 6
COMMANDS = 8


def generate(chance, text, depth=0):
    def choose(match):
        choices = GRAMMAR[match[1]]
        return generate(chance, chance.choice(choices) if depth < DEPTH else choices[0], depth + 1)

    return re.sub(r"<([a-z]+)>", choose, text)


async def answers(shell, lines, directory):
    script = "\n".join(["exec 2>&1; set -f", START, *lines])
    command = f"env -i LANG=C.UTF-8 bash -c {shlex.quote(script)}"
    real = await asyncio.to_thread(
        subprocess.run, shlex.split(command), cwd=directory, capture_output=True, timeout=60
    )
    ours = await shell.execute(command)
    return (real.stdout, real.returncode), (ours.stdout, ours.status)


async def shrink(shell, lines, directory):
    for index in reversed(range(len(lines))):
        fewer = lines[:index] + lines[index + 1 :]
        if len({*await answers(shell, fewer, directory)}) > 1:
            lines = fewer
    return lines


async def main(seed, programs):
    chance, shell, agreed = random.Random(seed), await open_shell(), 0
    with tempfile.TemporaryDirectory() as directory:
        for _ in range(programs):
            lines = [generate(chance, "<command>") for _ in range(COMMANDS)]
            if len({*await answers(shell, lines, directory)}) == 1:
                agreed += 1
                continue
            lines = await shrink(shell, lines, directory)
            real, ours = await answers(shell, lines, directory)
            print(*lines, f"  bash: {real}", f"  ours: {ours}", sep="\n")
    await shell.close()
    print(f"{agreed} of {programs} programs agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--programs", type=int, default=500)
    asyncio.run(main(**vars(parser.parse_args())))
