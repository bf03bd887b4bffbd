"""Long inputs take other paths than the recorded cases do, so they are compared with GNU's own."""

import random
import shutil
import subprocess

import pytest

from shellgames.programs.text.sort import sorter

LINES = {
    "grep": [
        *(f"grep {each}" for each in ("-c a1", "-v a", "-vc '^$'", "-n 'b$'", "-iw AB", "-x ''")),
        *(f"grep {each}" for each in ("-o '[0-9]*'", "-Eo 'a|ab'", "-e a1 -e '2.b'", "-vn ' '")),
        *(f"grep {each}" for each in ("-m300 -A2 b1", "-b -C1 '[^a]22'", "-H é", "-c '\\W\\W'")),
    ],
    "sed": [
        *(
            f"sed '{each}'"
            for each in ("s/a/X/", "s/[^a]/<&>/g", "s/é//;s/b*/-/g", "s/ *$//;/^$/d")
        ),
        *(f"sed '{each}'" for each in ("1d;$d;s/1/\\n/", "1500,2900!y/ab/ba/", "$!N;s/\\n/+/")),
        *(f"sed -n '{each}'" for each in ("/a1/p", "s/1 //p", "2000,${/b/!p}", "$=", "/2$/{n;p}")),
        "sed -E 's/(a)|(b+)/[\\2\\1]/g; s/^(.)(.*)$/\\2\\u\\1/; s/\\<1/\\\\/2'",
    ],
    "mawk": [
        "mawk '{s += $2; n[$1]++} END {print s, NR, $1, NF; for (k in n) print k, n[k]}'",
        "mawk -Fa '$2 > 1 {printf \"%-4s|%3d|%.1f\\n\", $1, NF, $2}'",
        "mawk 'NR % 7 == 0 {getline; next} {$2 = NR; gsub(/b+/, \"[&]\")} 1'",
        'mawk \'/b1/ {FS = "1"} /22/ {FS = "[ b]+"} {print $2 $NF}\'',
        "mawk '/1 a b/ {exit} END {print NR}'",
    ],
    "sort": [f"sort {each}" for each in ("", "-rn", "-u -k2,2", "-s -k2,2nr", "-t1 -k2 -k1,1r")],
    "uniq": ["cut -c1 | uniq -c", "cut -d' ' -f2,4- | uniq -d", "tac", "tr -s ab", "wc -w"],
}


def _text():
    pick = random.Random(3)
    lines = ["".join(pick.choices("aab  12.", k=pick.randrange(14))) for _ in range(12_000)]
    lines[6000], lines[6001] = "aé b", "ab " * 700
    return "\n".join(lines).encode()


@pytest.mark.parametrize("program", LINES)
async def test_a_long_input_gives_what_the_real_program_gives(shell, program, monkeypatch):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    monkeypatch.setattr(sorter, "STEP_LINES", 500)
    await shell.execute("cat > f", text := _text())
    environment = {"LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}
    for line in LINES[program]:
        real = subprocess.run(line, shell=True, input=text, env=environment, stdout=subprocess.PIPE)
        ours = await shell.execute(f"cat f | {line}")
        assert ours.stdout.split(b"\n") == real.stdout.split(b"\n"), line
