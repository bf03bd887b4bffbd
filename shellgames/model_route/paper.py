"""The `paper` profile: the model answers whole lines, over a JSON tree and a pruned history."""

import contextlib
import shlex

from shellgames.backends.contract import ModelError
from shellgames.generation import inputs
from shellgames.generation.answer import Answer
from shellgames.generation.askers import Asker
from shellgames.generation.pipeline import Blocked
from shellgames.generation.program import GeneratedProgram
from shellgames.generation.scene import Scene, named_services
from shellgames.kernel.process import Process
from shellgames.model_route.synthesis import Interaction, Synthesis, json_tree
from shellgames.programs.call import Call
from shellgames.router import router_of
from shellgames.shell import Shell
from shellgames.speculation.names import program_name

NOT_FOUND = 127
CANNOT_FORK = 254
_ENDS_THE_SHELL = ("", "exit", "logout")


class PaperProfile:
    def __init__(self, synthesis: Synthesis, *, with_memory: bool) -> None:
        self._synthesis = synthesis
        self._with_memory = with_memory

    def takes(self, process: Process, line: str) -> bool:
        """The paper's router: everything goes to the model, but for what really runs."""
        name, really_runs = program_name(line), False
        is_transfer = name == "scp" and not process.terminal
        with contextlib.suppress(OSError):
            really_runs = router_of(process).belongs_in_sandbox(process, process.locate(name))
        return not (name in _ENDS_THE_SHELL or is_transfer or really_runs)

    def scene(self, process: Process, line: str) -> Scene:
        files, words = process.files, line.split(None, inputs.WORDS)
        state = {"recent commands": "".join(each.transcript() for each in self._synthesis.pending)}
        given = {"directory": files.cwd}
        if not self._with_memory:
            return Scene(process, line, state, given)
        named = inputs.paths_in(files, words)
        known = {
            "tree": json_tree(files, named),
            "earlier commands": "\n".join(process.memory.history.lines),
        }
        given |= inputs.describe_files(
            files, [each for each in named if not files.is_directory(each)]
        )
        return Scene(process, line, known | state, given, named_services(process, words))

    async def answer(self, shell: Shell, line: str, asker: Asker) -> int:
        """The line runs as one child process, so that Ctrl-C ends the wait for it."""
        child = shell.process.fork()
        child.argv = line.split(None, inputs.WORDS)
        shell.status = await child.supervise(lambda: self._run(shell, child, line, asker))
        return shell.status

    async def _run(self, shell: Shell, child: Process, line: str, asker: Asker) -> int:
        call, scene = Call(child, program_name(line)), self.scene(child, line)
        try:
            answer = await asker.ask(child, scene)
        except Blocked:
            shell.warn(f"{call.program}: command not found")
            return NOT_FOUND
        except ModelError:
            shell.warn("fork: Resource temporarily unavailable")
            return CANNOT_FORK
        output = answer.stdout + answer.stderr
        self._synthesis.add(Interaction(child, scene, line, output, answer.status))
        with contextlib.suppress(OSError):
            await call.write(answer.stdout)
        call.write_error(answer.stderr)
        if destination := _destination(line, answer):
            if not child.files.is_directory(destination):
                await self._synthesis.settle()  # it may have been made a moment ago
            await shell.run_text(f"builtin cd -- {_quoted(destination)} >/dev/null 2>&1", "cd")
        if call.stdin.is_terminal and not answer.status:
            return await GeneratedProgram(call, asker, with_memory=self._with_memory).converse(
                answer
            )
        return answer.status


def _destination(line: str, answer: Answer) -> str | None:
    """Say where the shell has moved. Its prompt shows that, so it cannot wait for the job."""
    moves = [effect.target for effect in answer.effects if effect.kind == "change_directory"]
    name, *operands = line.split(None, 2)
    if not moves and name == "cd" and len(operands) < 2 and not answer.status:
        return operands[0] if operands else "~"
    return moves[-1] if moves else None


def _quoted(path: str) -> str:
    if path == "~" or path.startswith("~/"):
        return "~/" + shlex.quote(path[2:])
    return shlex.quote(path)
