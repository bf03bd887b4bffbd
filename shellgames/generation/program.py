"""One program's run, answered by the model: its output, its effects and its dialogue."""

import os
import re
import shlex
from collections import deque

from shellgames.backends.contract import ModelError
from shellgames.backends.question import clip
from shellgames.events import MachineChanged
from shellgames.generation import grounding, inputs
from shellgames.generation.answer import Answer
from shellgames.generation.askers import Asker
from shellgames.generation.effects import apply_effect, rewrites_unseen
from shellgames.generation.hints import EVERY_SERVICE, hints_for
from shellgames.generation.pipeline import Blocked
from shellgames.generation.scene import Scene, named_services
from shellgames.kernel.opening import note_reading
from shellgames.programs.call import Call
from shellgames.programs.languages.commands import system
from shellgames.programs.registry import all_programs
from shellgames.router import Unavailable

ARGUMENTS = 256
ARGUMENT_CHARS = 4000
ECHOED_CHARS = 80
DIALOGUE_TURNS = 6
TURN_CHARS = 500
FAREWELLS = frozenset({"exit", "quit", "\\q", ".exit", ".quit", "exit()", "quit()"})
_ONE_SHOT_OPTIONS = ("-e", "-c", "-f", "-l", "-V", "-v", "--exec", "--comm", "--version", "--help")
_SHELL_PROMPT = re.compile(r"(?:^|\w@[\w.-]+.*|sh-[\d.]+|^[~/].*)[$#] ?$")
_OPTIONS_WITH_VALUES = frozenset({"-h", "-p", "-a", "-n", "-u", "-s"})


class GeneratedProgram:
    def __init__(self, call: Call, asker: Asker, *, with_memory: bool) -> None:
        self._call = call
        self._process = call.process
        self._asker = asker
        self._with_memory = with_memory
        self._hints = hints_for(call.program, call.memory.machine.persona)
        words = (clip(word, ARGUMENT_CHARS) for word in call.arguments[:ARGUMENTS])
        self._command = shlex.join([call.program, *words])
        self._arguments = self._command.partition(" ")[2][:ARGUMENT_CHARS]

    async def run(self) -> int:
        """Run to the end, or raise `Unavailable` so that our own fallback answers."""
        call = self._call
        ours = all_programs().get(call.program)
        if (ours and ours.beats_model) or (self._hints.full_screen and call.stdout.is_terminal):
            raise Unavailable
        if re.search(self._hints.computed, self._arguments):
            self._leave_to_fallback()
        state: dict[str, str] = {}
        named = inputs.paths_in(call.files, call.arguments)
        reads = bool(inputs.STDIN_NAMES & {*call.arguments}) or (
            self._hints.stdin == "always" and not named and not self._is_one_shot()
        )
        stdin = b""
        if reads or self._hints.stdin != "never":
            stdin = await inputs.peek(call.stdin, patient=reads)
        given = inputs.describe_files(call.files, named)
        for path in named:
            if call.files.access(path, os.R_OK):
                note_reading(self._process, path, call.files.find(path))
        if stdin:
            given["stdin"] = inputs.excerpt(stdin)
        interactive = call.stdin.is_terminal and self._hints.stdin != "never"
        if interactive:
            state["stdin"] = "a terminal"
        try:
            answer = await self._asker.ask(self._process, self._scene(self._command, state, given))
        except (Blocked, ModelError) as error:
            self._leave_to_fallback()
            return self._complain(error, self._likeliest_culprit())
        answer = self._noting_changes(answer, self._arguments)
        status = await self._serve(answer, self._command, first=True)
        if reads and stdin:
            await call.stdin.read(len(stdin))
        return await self.converse(answer) if interactive and not status else status

    async def converse(self, opening: Answer) -> int:
        """If the program has a prompt of its own, answer what is typed at it until it is left."""
        call, terminal = self._call, self._process.terminal
        usual = "" if self._is_one_shot() else self._hints.prompt
        prompt = opening.prompt or usual
        turns: deque[str] = deque(maxlen=DIALOGUE_TURNS)
        while prompt and terminal:
            if _SHELL_PROMPT.search(prompt):  # what is typed there must be logged, and be exact
                return await system(call, "exec bash")
            hidden = "password" in prompt.lower()
            line = await terminal.ask(prompt, call.program, hidden=hidden)
            if line is None or line.strip().rstrip(";").lower() in FAREWELLS:
                break
            if not (line.strip() or hidden):
                continue
            typed = prompt + ("(a password)" if hidden else clip(line, ARGUMENT_CHARS))
            state = {"running": self._command, "dialogue": "".join(turns)}
            try:
                answer = await self._asker.ask(self._process, self._scene(typed, state, {}))
            except (Blocked, ModelError) as error:
                self._complain(error, line)
                continue
            answer = answer if hidden else self._noting_changes(answer, line[:ARGUMENT_CHARS])
            remembered = self._command if hidden else f"{call.program}: {line}"
            status = await self._serve(answer, remembered, first=False)
            turns.append(clip(f"{typed}\n{answer.stdout}{answer.stderr}", TURN_CHARS))
            if not (answer.waiting or usual) or (hidden and status):
                return status
            prompt = answer.prompt or (usual if hidden else prompt)
        return 0

    def _noting_changes(self, answer: Answer, words: str) -> Answer:
        """A model that continues a transcript never says what lasts, and others forget to."""
        failed = answer.status or answer.stdout.lower().startswith(("error", "(error)"))
        if failed or not re.search(self._hints.changes, words):
            return answer
        return answer.model_copy(update={"lasting": True})

    def _scene(self, command: str, state: dict[str, str], given: dict[str, str]) -> Scene:
        call, hints, process = self._call, self._hints, self._process
        if hints.directory != "nothing":
            given = {"directory": call.files.cwd} | given
        if variables := inputs.variables(process):
            given["variables"] = variables
        if not self._with_memory:
            return Scene(process, command, state, given)
        if hints.directory == "listing":
            given["listing"] = inputs.listing(call.files, ".")
        named = named_services(process, call.arguments)
        unasked = inputs.files_under(call.files, hints.files)
        known = grounding.about(call) | grounding.earlier_answers(call, command)
        given = inputs.describe_files(call.files, unasked) | given
        others = hints.services == EVERY_SERVICE and not named
        return Scene(process, command, known | state, given, named or hints.services, others)

    async def _serve(self, answer: Answer, remembered: str, *, first: bool) -> int:
        """Effects come first: an output that claims what the user may not do is never shown."""
        call = self._call
        effects = [e for e in answer.effects if not rewrites_unseen(call.files, e, answer.seen)]
        if first and len(effects) < len(answer.effects):
            self._leave_to_fallback()
        for done, effect in enumerate(effects):
            try:
                await apply_effect(self._process, effect)
            except OSError as error:
                if first and not done:
                    self._leave_to_fallback()
                call.fail(f"{effect.target}: {error.strerror}")
                return call.status
        if answer.lasting:
            self._process.emit(MachineChanged("program", call.program, remembered[:TURN_CHARS]))
        grounding.remember(call, remembered, answer)
        if answer.stdout:
            await call.write(answer.stdout)
        call.write_error(answer.stderr)
        return answer.status

    def _leave_to_fallback(self) -> None:
        if self._call.program in all_programs():
            raise Unavailable from None

    def _complain(self, error: Blocked | ModelError, culprit: str) -> int:
        rejects = isinstance(error, Blocked) and culprit
        wording = self._hints.rejection if rejects else self._hints.outage
        argument = culprit.partition("\n")[0][:ECHOED_CHARS]
        self._call.write_error(wording.format(name=self._call.name, argument=argument) + "\n")
        return 1

    def _likeliest_culprit(self) -> str:
        return max(self._call.arguments, key=len, default="")

    def _is_one_shot(self) -> bool:
        """Say whether a program that has a prompt was given its work in its arguments."""
        if not self._hints.prompt:
            return False
        arguments = self._call.arguments
        if any(word.startswith(_ONE_SHOT_OPTIONS) for word in arguments):
            return True
        operands = [
            word
            for before, word in zip(["", *arguments], arguments, strict=False)
            if not word.startswith("-") and before not in _OPTIONS_WITH_VALUES
        ]
        return len(operands) > (self._call.program == "sqlite3")  # which takes a database
