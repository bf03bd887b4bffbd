"""The part of a session's state that matters to one command, as a question for the model."""

import time
from collections.abc import Iterable, Mapping, Sequence

from shellgames.backends.question import Question
from shellgames.generation import placeholders as fixed
from shellgames.generation.answer import Answer, Effect
from shellgames.generation.placeholders import Placeholders
from shellgames.kernel.disks import partitions
from shellgames.kernel.process import Process
from shellgames.memory.machine import Machine, ServiceState
from shellgames.memory.processors import processor

NAMED_SERVICES = 8


def named_services(process: Process, words: Sequence[str]) -> list[str]:
    services = process.memory.machine.services
    names = (word.removesuffix(".service") for word in words[:64])
    return [*dict.fromkeys(name for name in names if name in services)][:NAMED_SERVICES]


class Scene:
    """`services` are described in full. With `others`, every service gets a short line."""

    def __init__(
        self,
        process: Process,
        command: str,
        state: Mapping[str, str],
        inputs: Mapping[str, str],
        services: Sequence[str] = (),
        others: bool = False,
    ) -> None:
        self._machine = machine = process.memory.machine
        self._services = machine.services
        self._placeholders = placeholders = Placeholders(
            {
                fixed.HOST_NAME: machine.hostname,
                fixed.ADDRESS: machine.address,
                fixed.VISITOR: process.login.source,
                **{
                    word: pid
                    for name in self._known(services)
                    for word, pid in self._pids(name).items()
                },
            },
            "\n".join([command, *inputs.values()]),
        )
        described = [self._service(name) for name in self._known(services)]
        if others:
            described += (self._summary(*each) for each in self._services.items())
        facts = {
            "system": self._system(),
            "notes": machine.persona.notes.strip(),
            "hardware": _hardware(machine),
            "user": process.memory.accounts.user_name(process.files.credentials.uid),
            "services": "\n".join(described),
        }
        # A name that the visitor chose could be any word of the command.
        is_own_name = machine.hostname == machine.decoy.hostname
        hidden = (fixed.ADDRESS, fixed.HOST_NAME) if is_own_name else (fixed.ADDRESS,)
        masked = {title: placeholders.mask(text, hidden) for title, text in state.items()}
        self.question = Question(
            placeholders.mask(command, hidden),
            {title: text for title, text in (facts | masked).items() if text},
            {
                placeholders.mask(title, hidden): placeholders.mask(text, hidden)
                for title, text in inputs.items()
            },
            self._clock(self._known(services)),
        )

    def served(self, answer: Answer) -> Answer:
        """Return the answer for this host and this moment."""
        fill = self._placeholders.fill
        texts = {name: fill(getattr(answer, name)) for name in ("stdout", "stderr", "prompt")}
        return answer.model_copy(update={**texts, "effects": self.filled(answer.effects)})

    def filled(self, effects: Iterable[Effect]) -> tuple[Effect, ...]:
        fill = self._placeholders.fill
        return tuple(
            each.model_copy(update={"target": fill(each.target), "content": fill(each.content)})
            for each in effects
        )

    def _known(self, services: Sequence[str]) -> list[str]:
        return [name for name in services if name in self._services]

    def _system(self) -> str:
        machine, shown = self._machine, self._placeholders.shown
        return (
            f"{machine.persona.system.distribution}, "
            f"Linux {machine.kernel.release} {machine.architecture}, "
            f"host {shown(fixed.HOST_NAME)} at {shown(fixed.ADDRESS)} on "
            f"{machine.persona.host.interface}, login from {shown(fixed.VISITOR)}"
        )

    def _clock(self, services: Sequence[str]) -> str:
        moments = {"now": time.time(), "booted": self._machine.boot_time}
        for name in services:
            moments[f"{name} last started or stopped"] = self._services[name].started
        return ", ".join(
            time.strftime(f"{name.replace('%', '')} %a %F %T UTC", time.gmtime(moment))
            for name, moment in moments.items()
        )

    def _summary(self, name: str, state: ServiceState) -> str:
        listens = self._machine.service_definition(name).listens if state.running else ()
        words = ["running" if state.running else "stopped", *["disabled"] * (not state.enabled)]
        return f"{name}: {', '.join([*words, *(f'listens on {each}' for each in listens)])}"

    def _service(self, name: str) -> str:
        state = self._services[name]
        text = self._summary(name, state)
        if state.running:
            pids = " ".join(map(self._placeholders.shown, self._pids(name)))
            commands = (each.command for each in self._machine.service_definition(name).processes)
            text += f", pids {pids}: {'; '.join(commands)}"
        description = self._machine.service_definition(name).description
        return f"{text} ({description})" if description else text

    def _pids(self, name: str) -> dict[str, str]:
        """Return the true pids of a service's processes, by their placeholders."""
        state, first = self._services[name], fixed.first_pid(name)
        count = sum(each.count for each in self._machine.service_definition(name).processes)
        offsets = range(min(max(count, 1), fixed.PIDS_PER_SERVICE))
        return {
            str(first + n): str(state.pid + n) for n in offsets if state.pid + n not in state.killed
        }


def _hardware(machine: Machine) -> str:
    hardware = machine.persona.hardware
    disks = (f"{each.name} {each.size_kb} KiB {each.kind}".strip() for each in partitions(machine))
    parts = [
        f"{hardware.vendor} {hardware.product}, {'virtual' if hardware.virtual else 'bare metal'}",
        f"{hardware.cpus} x {processor(hardware).name}",
        f"{hardware.memory_mb} MiB RAM, {hardware.swap_mb} MiB swap",
        ", ".join(disks),
    ]
    if gpu := hardware.gpu:
        parts.append(f"{gpu.count} x {gpu.model}, driver {gpu.driver}, CUDA {gpu.cuda}")
    return "; ".join(parts)
