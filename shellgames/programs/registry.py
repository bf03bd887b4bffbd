"""The table of exact programs, and how one of them is run."""

import functools
import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from shellgames import programs
from shellgames.kernel.process import Process
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.programs import recorded
from shellgames.programs.call import Call

Main: TypeAlias = Callable[[Call], Awaitable[int]]

GNU_HINT = "Try '{name} --help' for more information.\n"
_programs: dict[str, "Program"] = {}


@dataclass(frozen=True)
class Program:
    name: str
    main: Main
    grammar: Grammar | None
    failure_status: int
    hint: str | None
    short_name: bool
    fallback: bool
    files_only: bool
    beats_model: bool

    async def run(self, process: Process) -> int:
        """Run as `process`, whose `argv` is set. `Unsupported` is left to the router."""
        call = Call(process, self.name, self.failure_status)
        if self.short_name:
            call.name = self.name
        try:
            if self.grammar:
                process.files.start_ticking()
                call.options, call.operands = recorded.parse(call, self.grammar)
            return await self.main(call)
        except Failure as failure:
            return await self.complain(call, failure)
        except OSError as error:
            call.fail(f"{error.filename or 'write error'}: {error.strerror}")
            return call.status

    async def complain(self, call: Call, failure: Failure) -> int:
        is_misuse = isinstance(failure, UsageError)
        if is_misuse and (refusal := recorded.refusal_of(call, failure.message)):
            return await recorded.play(call, refusal)
        if failure.message:
            call.warn(failure.message)
        if is_misuse:
            hint = recorded.usage_hint(call) if self.hint is None else self.hint
            call.write_error((GNU_HINT if hint is None else hint).replace("{name}", call.name))
        return self.failure_status if failure.status is None else failure.status


def program(
    *names: str,
    options: str | None = None,
    lacks: str = "",
    failure_status: int = 1,
    hint: str | None = None,
    short_name: bool = False,
    fallback: bool = False,
    files_only: bool = False,
    beats_model: bool = False,
) -> Callable[[Main], Main]:
    """Register a program under the file names that it has in /usr/bin and the like.

    `options` and `lacks` are a `Grammar`; without `options` the program reads `call.arguments`
    itself. `hint` follows a usage error, if not the recorded one. With `short_name`, messages never
    start with the path that was typed.

    Three arguments decide the routing. A `fallback` runs only when neither the sandbox nor the
    model answers. One that `beats_model` gives way only to the sandbox, as an editor must: a model
    could pass on just the excerpt that it sees. A `files_only` program reports nothing about the
    machine, so the real one may take over in the sandbox when ours raises `Unsupported`.
    """

    def register(main: Main) -> Main:
        grammar = None if options is None else Grammar(options, lacks)
        for name in names:
            assert name not in _programs, f"{name} is registered twice"
            _programs[name] = Program(
                name,
                main,
                grammar,
                failure_status,
                hint,
                short_name,
                fallback,
                files_only,
                beats_model,
            )
        return main

    return register


@functools.cache
def all_programs() -> Mapping[str, Program]:
    for module in pkgutil.walk_packages(programs.__path__, f"{programs.__name__}."):
        importlib.import_module(module.name)
    return _programs
