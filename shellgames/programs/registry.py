"""The table of exact programs, and how one of them is run."""

import functools
import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from shellgames import programs
from shellgames.kernel.process import Process
from shellgames.programs.call import Call
from shellgames.programs.errors import Failure, UsageError
from shellgames.programs.options import Grammar

Main: TypeAlias = Callable[[Call], Awaitable[int]]

GNU_HINT = "Try '{name} --help' for more information.\n"
_FILES_ONLY = {"archives", "files", "languages", "text"}
_programs: dict[str, "Program"] = {}


@dataclass(frozen=True)
class Program:
    name: str
    main: Main
    grammar: Grammar | None
    failure_status: int
    hint: str
    stand_in: bool
    short_name: bool

    @property
    def shows_machine(self) -> bool:
        """Say whether the real program would tell of the sandbox, where we tell of the decoy."""
        return self.main.__module__.split(".")[2] not in _FILES_ONLY

    async def run(self, process: Process) -> int:
        """Run as `process`, whose `argv` is set. `Unsupported` is left to the router."""
        call = Call(process, self.name, self.failure_status)
        if self.short_name:
            call.name = self.name
        try:
            if self.grammar:
                process.files.start_ticking()
                call.options, call.operands = self.grammar.parse(call.arguments)
            return await self.main(call)
        except Failure as failure:
            return self.complain(call, failure)
        except OSError as error:
            call.fail(f"{error.filename or 'write error'}: {error.strerror}")
            return call.status

    def complain(self, call: Call, failure: Failure) -> int:
        if failure.message:
            call.warn(failure.message)
        if isinstance(failure, UsageError):
            call.write_error(self.hint.replace("{name}", call.name))
        return self.failure_status if failure.status is None else failure.status


def program(
    *names: str,
    options: str | None = None,
    lacks: str = "",
    failure_status: int = 1,
    hint: str = GNU_HINT,
    stand_in: bool = False,
    short_name: bool = False,
) -> Callable[[Main], Main]:
    """Register a program under the file names that it has in /usr/bin and the like.

    `options` and `lacks` are a `Grammar`; without `options` the program reads `call.arguments`
    itself. `hint` follows a usage error. A `stand_in` runs only when neither the sandbox nor
    the model answers. With `short_name`, messages never start with the path that was typed.
    """

    def register(main: Main) -> Main:
        grammar = None if options is None else Grammar(options, lacks)
        for name in names:
            assert name not in _programs, f"{name} is registered twice"
            _programs[name] = Program(
                name, main, grammar, failure_status, hint, stand_in, short_name
            )
        return main

    return register


@functools.cache
def all_programs() -> Mapping[str, Program]:
    for module in pkgutil.walk_packages(programs.__path__, f"{programs.__name__}."):
        importlib.import_module(module.name)
    return _programs
