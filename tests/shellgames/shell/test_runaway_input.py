import asyncio

import pytest

from shellgames.kernel.limits import Limits
from tests.support.shell import open_shell

BIG = "x=$(printf %1000000s); "
TOO_DEEP = "nesting level exceeded (1000)\n"
NO_FORK = "fork: Resource temporarily unavailable\n"


@pytest.fixture
async def hurried():
    visitor = await open_shell(limits=Limits(cpu_seconds=0.1))
    yield visitor
    await visitor.close()


@pytest.fixture
async def patient():
    """Has so much CPU time that only another limit can end a command."""
    visitor = await open_shell(limits=Limits(cpu_seconds=600, memory_mb=16, processes=64))
    yield visitor
    await visitor.close()


@pytest.mark.parametrize(
    "line",
    [
        "while :; do :; done",
        "for ((;;)); do /bin/true; done",
        "for ((i = 0; i >= 0; i++)); do x=$i; done",
        "while [ 1 -lt 2 ]; do ((i++)); done",
        "x='a[$(:)]'; while :; do ((x)); done",
        "until false; do x=$(:); done",
        "(while :; do :; done); echo went on",
        "sh -c 'while :; do :; done'",
        "yes '' | bash",
        "yes 'while :; do :; done' | bash -i &>/dev/null",
        "trap 'while :; do :; done' ERR; false",
        "echo /*/../*/../*/../*/../*/../*/../*",
    ],
)
async def test_endless_work_is_killed_and_the_session_goes_on(hurried, line):
    assert await hurried.run(line) == "Killed\n"
    assert await hurried.run("echo $?") == "137\n"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("f() { f; }; f", TOO_DEEP),
        ("x='eval $x'; eval $x", TOO_DEEP),
        ("echo '. ./s' > s; . ./s", TOO_DEEP),
        ("p='${p@P}'; echo ${p@P}", TOO_DEEP),
        ("x=x; echo $((x))", "recursion level exceeded"),
        ("f() { echo $(f); }; f", NO_FORK),
        ("echo 'bash s' > s; bash s", NO_FORK),
        ("while :; do sleep 99 & done", NO_FORK),
        ("echo {1..999999999}", "Killed"),
        ("echo " + "{a,b}" * 40, "Killed"),
        ("echo " + "$(" * 3000 + ")" * 3000, "Killed"),
        ("echo " + "${a:-" * 3000 + "}" * 3000, "Killed"),
        ("echo " + "{a," * 3000 + "}" * 3000, "Killed"),
        ("echo " + "a " * 100_000, "Killed"),
        ("echo $((" + "(" * 1500 + "1" + ")" * 1500 + "))", "recursion level exceeded"),
        ("x=a; while :; do x=$x$x; done", "Killed"),
        (BIG + 'while :; do a+=("$x"); done', "Killed"),
        (BIG + 'f() { f "$1."; }; f "$x"', "Killed"),
        (BIG + "f() { f <<< $x; }; f", "Killed"),
        (BIG + "echo ${x// /$x}", "Killed"),
        (BIG + '/bin/echo "$x"', "Argument list too long"),
        ("x=$(yes)", "Killed"),
        ("read x < /dev/zero", "Killed"),
        ("printf %999999999d 1", "Killed"),
    ],
    ids=lambda value: value[:40],
)
async def test_growth_meets_a_limit_other_than_time(patient, line, complaint):
    assert complaint in await patient.run(line)
    assert await patient.run("echo alive") == "alive\n"


async def test_a_tower_of_powers_wraps_around_as_in_bash(shell):
    assert await shell.run("echo $((9**9**9 == 9**387420489))") == "1\n"


async def test_subshells_share_one_allowance_of_memory(patient):
    line = BIG + "for i in {1..30}; do (y=$x$i; sleep 9) & done 2>/dev/null; sleep 0.05"
    assert "Killed" in await patient.run(line)


async def test_memory_comes_back_when_it_is_no_longer_used(patient):
    line = BIG + "f() { local l=$x.; }; for i in {1..40}; do (y=$x.); f; z=$x; unset z; done"
    assert await patient.run(f"{line}; echo $?") == "0\n"


async def test_a_fork_bomb_dies_out(hurried):
    await hurried.run(":(){ :|:& };:")
    running = hurried.session.context.running
    async with asyncio.timeout(60):
        while len(running) > 1:
            assert len(running) <= Limits().processes
            await asyncio.sleep(0.01)
    assert (await hurried.run("echo alive")).count("alive\n") == 1


@pytest.mark.parametrize("hook", ["PROMPT_COMMAND='{}'", "PS1='$({})'"])
async def test_an_endless_prompt_still_gives_the_visitor_a_turn(hurried, hook):
    assert await hurried.run(hook.format("while :; do :; done")) == "Killed\n"
    assert await hurried.run("PS1=; PROMPT_COMMAND=; echo alive") == "alive\n"


async def test_another_session_is_served_during_an_endless_loop(shell, patient):
    patient.send(b"while :; do :; done\n")
    assert await shell.run("echo served") == "served\n"
    assert await patient.interrupt() == "\n"


async def test_a_long_piped_script_is_not_parsed_again_after_every_block(shell):
    script = "f() {\n" + "  if true; then\n    { n=$((n + 1)); }\n  fi\n" * 800 + "}\nf; echo $n\n"
    assert await shell.execute("cat | bash", script.encode()) == (b"800\n", b"", 0)


async def test_a_flood_of_random_bytes_is_cheap_to_save(patient):
    await patient.run("head -c 20M /dev/urandom > f; head -c 1M /dev/urandom > g")
    assert sum(len(record.content) for record in patient.snapshot.values()) < 6 << 20
    assert "differ" in await patient.run("cmp f g")
    assert int(await patient.run("head -c 1M f | gzip -1 | wc -c")) > 1 << 20
    returned = await open_shell(snapshot=patient.snapshot)
    assert await returned.run("md5sum f") == await patient.run("md5sum f")
    await returned.close()
