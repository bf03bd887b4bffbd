"""What a model is told about one program: the real one's own words, and its earlier answers."""

import functools

from shellgames.backends.question import clip
from shellgames.generation.answer import Answer
from shellgames.images import RootFS
from shellgames.memory.machine import Told
from shellgames.personas import rootfs_of
from shellgames.posix.text import decode
from shellgames.programs import recorded
from shellgames.programs.call import Call

HELP_CHARS = 3000
VERSION_CHARS = 200
TOLD_CHARS = 800
SHOWN_ANSWERS = 6


def about(call: Call) -> dict[str, str]:
    machine = call.memory.machine
    if own := machine.persona.programs.get(call.program):
        return {"about": own.description}
    package = machine.packages.get(_family(call))
    runs = (recorded.run_of(call, [option]) for option in ("--version", "-V"))
    version = next((decode(run.stdout) for run in runs if run and not run.status), "")
    usage = recorded.run_of(call, ["--help"])
    return {
        "package": f"{package.name} {package.version}" if package else "",
        "version": version[:VERSION_CHARS].partition("\n")[0],
        "help": clip(decode(usage.stdout + usage.stderr), HELP_CHARS) if usage else "",
    }


def earlier_answers(call: Call, command: str) -> dict[str, str]:
    """Those of the program's package. A repeat is the same question again, which the cache has."""
    family = _family(call)
    told = [each for each in call.memory.machine.told if each.family == family]
    if told and told[-1].command == command and told[-1].repeatable:
        del told[-1]
    runs = (f"$ {each.command}\n{each.output}" for each in told[-SHOWN_ANSWERS:])
    return {"earlier answers": "".join(runs)}


def remember(call: Call, command: str, answer: Answer) -> None:
    output = clip(answer.stdout + answer.stderr, TOLD_CHARS)
    repeatable = not (answer.varies or answer.lasting)
    told = Told(_family(call), clip(command, TOLD_CHARS), output, repeatable)
    machine = call.memory.machine
    last = [each for each in machine.told if each.family == told.family][-1:]
    if not (repeatable and last == [told]):
        machine.tell(told)


def _family(call: Call) -> str:
    return _packages(rootfs_of(call.memory.machine.image)).get(call.program) or call.program


@functools.lru_cache(maxsize=8)
def _packages(rootfs: RootFS) -> dict[str, str]:
    """By the names of their programs."""
    places = ((*each.path.rpartition("/"), each.package) for each in rootfs.entries())
    return {name: package for folder, _, name, package in places if folder.endswith("bin")}
