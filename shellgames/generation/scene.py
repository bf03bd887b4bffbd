"""The part of a session's state that matters to one command, as a question for the model."""

from collections.abc import Iterable, Mapping, Sequence

from shellgames.backends.question import Question
from shellgames.generation import placeholders as fixed
from shellgames.generation.answer import Answer, Effect
from shellgames.generation.placeholders import Placeholders
from shellgames.kernel.process import Process
from shellgames.memory.machine import ServiceState

NAMED_SERVICES = 8
BOOT_S = 600  # a service that started later than this after the boot was started by the visitor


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
            {
                fixed.BOOTED: machine.boot_time,
                **{
                    self._started(name): self._services[name].started
                    for name in self._known(services)
                },
            },
            "\n".join([command, *inputs.values()]),
        )
        described = [self._service(name) for name in self._known(services)]
        if others:
            described += (self._summary(*each) for each in self._services.items())
        facts = {
            "system": self._system(),
            "user": process.memory.accounts.user_name(process.files.credentials.uid),
            "services": "\n".join(described),
        }
        # A name that the visitor chose could be any word of the command.
        is_own_name = machine.hostname == machine.decoy.hostname
        hidden = (fixed.ADDRESS, fixed.HOST_NAME) if is_own_name else (fixed.ADDRESS,)
        self.question = Question(
            placeholders.mask(command, hidden),
            {title: text for title, text in {**facts, **state}.items() if text},
            {
                placeholders.mask(title, hidden): placeholders.mask(text, hidden)
                for title, text in inputs.items()
            },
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
            f"{machine.persona.system.distribution}, Linux {machine.kernel.release}"
            f"{f' on {machine.architecture}' * (machine.architecture != 'x86_64')}, "
            f"host {shown(fixed.HOST_NAME)} "
            f"at {shown(fixed.ADDRESS)}, login from {shown(fixed.VISITOR)}, "
            f"booted {fixed.stamp(fixed.BOOTED)}, now {fixed.stamp(fixed.NOW)} UTC. "
            f"{machine.persona.notes}"
        ).strip()

    def _summary(self, name: str, state: ServiceState) -> str:
        listens = self._machine.service_definition(name).listens if state.running else ()
        words = ["running" if state.running else "stopped", *["disabled"] * (not state.enabled)]
        return f"{name}: {', '.join([*words, *(f'listens on {each}' for each in listens)])}"

    def _service(self, name: str) -> str:
        state = self._services[name]
        text = self._summary(name, state)
        if state.running:
            pids = " ".join(map(self._placeholders.shown, self._pids(name)))
            text += f", since {fixed.stamp(self._started(name))} UTC, pids {pids}"
        description = self._machine.service_definition(name).description
        return f"{text} ({description})" if description else text

    def _started(self, name: str) -> float:
        at_boot = self._services[name].started < self._machine.boot_time + BOOT_S
        return fixed.STARTED_AT_BOOT if at_boot else fixed.restarted_at(name)

    def _pids(self, name: str) -> dict[str, str]:
        """Return the true pids of a service's processes, by their placeholders."""
        state, first = self._services[name], fixed.first_pid(name)
        count = sum(each.count for each in self._machine.service_definition(name).processes)
        offsets = range(min(max(count, 1), fixed.PIDS_PER_SERVICE))
        return {
            str(first + n): str(state.pid + n) for n in offsets if state.pid + n not in state.killed
        }
