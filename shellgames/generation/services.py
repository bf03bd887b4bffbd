"""Services in prompts and answers. What a command does to one is too plain to leave to a model."""

import re
from collections.abc import Sequence

from shellgames.generation.answer import Answer, Effect, EffectKind
from shellgames.kernel.process import Process
from shellgames.programs.services.units import unit_name

UNIT_DIRECTORY = "/etc/systemd/system"
NAMED_UNITS = 8
_UNIT = re.compile(r"(?:-u|--unit=)?([\w@][\w@.-]{0,63}?)(?:\.service)?")
_VERBS: dict[str, EffectKind] = {
    "start": "start_service",
    "stop": "stop_service",
    "kill": "stop_service",
    "restart": "restart_service",
    "enable": "enable_service",
    "disable": "disable_service",
}
_WITH_NOW = {"enable": "start", "disable": "stop"}


def unit_file(name: str) -> str:
    return f"{UNIT_DIRECTORY}/{name}.service"


def known_services(process: Process, words: Sequence[str]) -> list[str]:
    """Return the services that these words name: the host's, or the visitor's own unit files."""
    units = [match[1] for match in map(_UNIT.fullmatch, words[:64]) if match]
    services = process.memory.machine.services if units else {}
    names = (unit if unit in services else unit_name(unit) for unit in units)
    known = (name for name in names if name in services or process.files.probe(unit_file(name)))
    return [*dict.fromkeys(known)][:NAMED_UNITS]


def implied_effects(process: Process, program: str, arguments: Sequence[str]) -> list[Effect]:
    """Return what this command has done if it succeeded, whatever the model remembered to list."""
    words = [word for word in arguments if not word.startswith("-")]
    if program == "nginx" and (not arguments or (words in (["stop"], ["quit"]))):
        verb, units = "stop" if arguments else "start", ["nginx"]
    elif program == "service" and len(words) == 2:
        verb, units = words[1], words[:1]
    elif program == "systemctl" and words and not {"--user", "--help", "-h"} & {*arguments}:
        verb, units = words[0], words[1:]
    else:
        return []
    verbs = [verb, _WITH_NOW.get(verb, "") if "--now" in arguments else ""]
    return [
        Effect(kind=_VERBS[each], target=name)
        for name in known_services(process, units)
        for each in verbs
        if each in _VERBS
    ]


def contradicts_state(process: Process, arguments: Sequence[str], answer: Answer) -> bool:
    """Say whether the answer shows one named service as running when it is not, or the reverse."""
    names = known_services(process, arguments)
    if len(names) != 1 or not {"status", "is-active"} & {*arguments}:
        return False
    state = process.memory.machine.services.get(names[0])
    wrong = r"inactive" if state and state.running else r"active"
    return re.search(rf"\A{wrong}$|^ *Active: {wrong} ", answer.stdout, re.MULTILINE) is not None
