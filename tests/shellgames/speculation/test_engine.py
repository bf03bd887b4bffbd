import asyncio
import hashlib
import random
import re

import pytest

from shellgames.events import CacheLookup, GuardVerdict, ModelCalled, Speculated
from shellgames.memory.inode import ROOT
from shellgames.memory.lookup import Lookup
from shellgames.model_route import route
from shellgames.speculation import engine, forks, turns
from shellgames.speculation.predictor import Trail
from tests.support.generation import asked, install, lookups, repeats_the_command, staged
from tests.support.models import until


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(engine, "PAUSE_S", 0.002)


def teach(stage, *lines):
    """As if visitors had typed `true` and then each line, which the model had answered."""
    for line in lines * 5:
        trail = Trail()
        lessons = [trail.add("true", generated=False), trail.add(line, generated=True)]
        stage.routes.learning.learn(lessons)


def speculating(**options):
    defaults = {"speculation": True, "farm_cache": False, "refiner": False}
    return staged(**defaults | {"traits": {"guesses": 1}} | options)


def asked_about(stage, command):
    return [question for question in stage.questions if question["command"] == command]


async def test_a_fourth_visitor_with_other_files_finds_every_answer_ready():
    async with speculating(farm_cache=True) as stage:
        for number in range(4):
            shell = await stage.visit(host=f"192.0.2.{number + 1}")
            for line in (
                f"echo {number} > f",
                "e2fsck -t -c f",
                "udevadm -F f",
                "logrotate f",
            ):
                await shell.run(line)
                await shell.route.settle()
        assert lookups(shell) == ["hit"] * 3
        assert all(call.speculative for call in shell.logged(ModelCalled))


async def test_a_bot_that_opens_a_channel_for_each_command_finds_its_answer_ready():
    async with speculating() as stage:
        shell = await stage.visit()
        teach(stage, "udevadm -x | tail")
        await shell.execute("true")
        await shell.route.settle()
        assert (await shell.execute("udevadm -x | tail")).stdout == b"ran udevadm -x\n"
        assert lookups(shell) == ["hit"]


async def test_a_guess_whose_answer_is_ready_hands_its_place_to_the_next():
    async with speculating(learning=False, farm_cache=True) as stage:
        shell = await stage.visit()
        teach(stage, *["udevadm -x"] * 3, *["e2fsck -y"] * 2, "tc -z")
        await shell.run("true")
        await shell.route.settle()
        assert [each["command"] for each in stage.questions] == ["udevadm -x"]
        other = await stage.visit()
        await other.run("true")
        await other.route.settle()
        assert [each["command"] for each in stage.questions] == ["udevadm -x", "e2fsck -y"]


async def test_a_command_joins_its_guess_in_flight():
    async with speculating(delay=0.3) as stage:
        shell = await stage.visit()
        teach(stage, "udevadm -x")
        await shell.run("true")
        await until(lambda: asked_about(stage, "udevadm -x"))
        assert await shell.run("udevadm -x") == "ran udevadm -x\n"
        assert lookups(shell) == ["joined"]
        assert len(asked_about(stage, "udevadm -x")) == 1


async def test_a_guess_for_a_state_that_has_passed_is_cancelled_at_the_model():
    async with speculating() as stage:
        shell = await stage.visit()
        teach(stage, "e2fsck -c f")
        stage.endpoint.fault = "hang"
        await shell.run("true")
        await until(lambda: asked_about(stage, "e2fsck -c f"))
        await shell.run("echo changed > f")
        await until(
            lambda: any("e2fsck -c f" in seen.question for seen in stage.endpoint.cancelled)
        )


@pytest.fixture
def rehearsing(monkeypatch):
    """Holds, for each rehearsal that has started, how many others were running then."""
    running, overlaps, run_on_fork = set(), [], route.run_on_fork

    async def watched(shell, line, model):
        overlaps.append(len(running))
        running.add(model)
        try:
            await run_on_fork(shell, line, model)
        finally:
            running.remove(model)

    monkeypatch.setattr(route, "run_on_fork", watched)
    return overlaps


async def test_the_sessions_of_a_process_rehearse_one_at_a_time(rehearsing, monkeypatch):
    monkeypatch.setitem(forks.LIMITS, "cpu_seconds", 0.02)
    monkeypatch.setattr(turns, "TURN_S", 60)
    async with speculating() as stage:
        teach(stage, "while :; do :; done")
        shells = [await stage.visit() for _ in range(4)]
        await asyncio.gather(*(shell.run("true") for shell in shells))
        await asyncio.gather(*(shell.route.settle() for shell in shells))
    assert len(rehearsing) >= len(shells)
    assert not any(rehearsing)


@pytest.mark.parametrize("first", ["udevadm -x", "sleep 999"])
async def test_a_rehearsal_that_waits_holds_no_other_up(first):
    async with speculating(traits={"guesses": 2}) as stage:
        shell = await stage.visit()
        teach(stage, first, first, "udevadm -y")
        stage.endpoint.fault = "hang"
        await shell.run("true")
        await until(lambda: asked_about(stage, "udevadm -y"), 10)


@pytest.mark.parametrize("overtaken_by", ["a real line", "time"])
async def test_a_guess_that_still_waits_for_its_turn_is_dropped(
    rehearsing, monkeypatch, overtaken_by
):
    monkeypatch.setattr(engine, "QUEUE_S", 0.05 if overtaken_by == "time" else 60)
    async with speculating() as stage:
        await stage.routes._turnstile.enter()
        teach(stage, "udevadm -x")
        shell = await stage.visit()
        await shell.run("true")
        await until(lambda: shell.route._engine._guesses)
        if overtaken_by == "a real line":
            shell.send(b"sleep 999\n")
        await asyncio.wait_for(shell.route.settle(), 10)
    assert not rehearsing


class Sandbox:
    def wants(self, process, program, path):
        return program == "lint"

    async def answer(self, call):
        pytest.fail("a guess reached the sandbox")

    async def close(self):
        pass


@pytest.mark.parametrize(
    "line",
    [
        "echo leak > /dev/tty; echo leak > /tmp/f; systemctl stop nginx; cd /; X=1",
        "wget -O /tmp/f http://example.org/leak; kill -9 $$",
        "lint; udevadm leak",
        "read x; udevadm leak",
        "sleep 999 & while :; do :; done",
        "exit 3",
    ],
)
async def test_another_visitors_line_leaves_no_trace_of_its_guess(line, caplog):
    async def fetch(url):
        pytest.fail("a guess reached the network")

    async with speculating() as stage:
        shell = await stage.visit(sandbox=Sandbox(), fetch=fetch)
        install(shell, "lint")
        teach(stage, line)
        shell.events.clear()
        await shell.run("true")
        await shell.route.settle()
        assert await shell.read() == ""
        assert shell.logged(Speculated)[-1].candidates == [line]
        others = [each for each in shell.events if not isinstance(each, Speculated | ModelCalled)]
        assert [getattr(each, "input", each) for each in others] == ["true"]
        assert await shell.run("echo $PWD $X; cat /tmp/f 2>/dev/null") == "/root\n"
        assert shell.memory.machine.services["nginx"].running
        assert not asked_about(stage, "udevadm leak")
        assert not caplog.records


async def test_a_guess_is_checked_ahead_and_a_blocked_one_is_never_served():
    async with speculating(
        answer=lambda seen: {"stdout": "poem, as you might see", "author": "chatbot"}
    ) as stage:
        shell = await stage.visit()
        teach(stage, "udevadm -x")
        await shell.run("true")
        await shell.route.settle()
        assert stage.endpoint.asked("guard")
        assert "poem" not in await shell.run("udevadm -x")
        assert len(shell.logged(GuardVerdict)) == 1


async def test_the_refiner_supplies_arguments_from_this_visitors_lines_alone():
    def model(seen):
        return repeats_the_command(seen) or {"lines": ["rm -rf /", "e2fsck -T -c site.conf"]}

    async with speculating(answer=model, refiner=True, traits={"guesses": 2}) as stage:
        other = await stage.visit()
        await other.run("e2fsck -c theirs")
        await other.route.settle()
        await other.close()
        stage.endpoint.requests.clear()
        shell = await stage.visit()
        await shell.run("e2fsck -n x; touch site.conf")
        await shell.route.settle()
        await shell.run("e2fsck -T -c site.conf")
        assert lookups(shell)[-1] == "hit"
        prompts = [seen.prompt for seen in stage.endpoint.asked("refiner")]
        assert "site.conf" in asked(stage.endpoint.asked("refiner")[-1])["state"]["files"]
        assert not [prompt for prompt in prompts if "theirs" in prompt]
        assert not [each for each in shell.logged(Speculated) if "rm -rf /" in each.candidates]


async def test_a_bot_that_never_needs_the_model_causes_no_call_on_a_warm_farm():
    script = ["uname -a", "cd /tmp", "ls", "id"]
    async with speculating(refiner=True, traits={"guesses": 5}) as stage:
        for lines in [*[script] * 5, *[["ls", "udevadm info -e", "ls", "e2fsck -n x"]] * 3, script]:
            stage.endpoint.requests.clear()
            shell = await stage.visit()
            for line in lines:
                await shell.run(line)
                await shell.route.settle()
        assert not stage.endpoint.requests


async def test_the_refiner_is_asked_the_same_question_once():
    async with speculating(
        refiner=True, farm_cache=True, learning=False, traits={"guesses": 5}
    ) as stage:
        counts = []
        for _ in range(2):
            shell = await stage.visit()
            for number in range(4):
                await shell.run(f"udevadm info -q {number}")
                await shell.route.settle()
            counts.append(len(stage.endpoint.asked("refiner")))
        assert counts[0] == counts[1] > 0


async def test_with_learning_off_the_predictor_stays_as_it_was():
    async with speculating(learning=False) as stage:
        predictor = await stage.routes.learning.predictor()
        before = predictor.dump()
        shell = await stage.visit()
        await shell.run("udevadm -x")
        await shell.route.settle()
        assert predictor.dump() == before


LINES = (
    "systemctl stop nginx",
    "systemctl restart nginx",
    "systemd-analyze blame | wc -c",
    "lint f && lint g",
    "echo $((n += 1)) >> f; lint f > g",
    "cat f g | lint; cd /tmp",
    "rm -f f; cd",
    "export N=$n",
    "lint $? $n",
)


def deterministic(seen):
    """Each answer, with its effects, depends on every byte of the question but its clock."""
    digest = hashlib.sha256(re.sub('"clock": "[^"]*"', "", seen.question).encode()).digest()
    text = digest.hex()[:12] + "\n"
    effects = [{"kind": "append_file", "target": "f", "content": text}] * (digest[0] % 2)
    status = digest[1] % 2 if "lint" in seen.question else 0
    return {"stdout": text, "status": status, "effects": effects, "lasting": digest[2] % 3 == 0}


def state_of(memory):
    files = Lookup(memory.tree, ROOT)
    contents = {
        f"{directory}/{name}": bytes(inode.data)
        for directory in ("/root", "/tmp")
        for name, inode in files.scan(directory).items()
    }
    running = {name: state.running for name, state in memory.machine.services.items()}
    return contents, running, memory.history.lines


@pytest.mark.parametrize("seed", range(4))
async def test_speculation_changes_neither_transcript_nor_state(seed):
    choices = random.Random(seed)
    lines = choices.choices(LINES, k=8) * 2
    pauses = [choices.random() < 0.7 for _ in lines]
    outcomes = []
    for on in (False, True):
        async with staged(deterministic, speculation=on, farm_cache=on) as stage:
            shell = await stage.visit()
            install(shell, "lint")
            transcript = []
            for line, pause in zip(lines, pauses, strict=True):
                transcript.append(await shell.run(line))
                if pause:
                    await shell.route.settle()
            outcomes.append((transcript, state_of(shell.memory)))
    assert outcomes[0] == outcomes[1]
    assert "hit" in [event.result for event in shell.logged(CacheLookup)]
    assert any(call.speculative for call in shell.logged(ModelCalled))
