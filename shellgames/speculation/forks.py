"""Running a guessed line on a copy of a session, cut off from everything outside it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from shellgames.kernel.account import Account
from shellgames.kernel.process import Context, Login, Process
from shellgames.kernel.streams import Device
from shellgames.kernel.terminal import Completer, Terminal
from shellgames.memory.tree import Quota
from shellgames.posix.errors import Killed
from shellgames.programs.call import Call
from shellgames.router import ModelRoute, Router, SandboxRoute, router_of
from shellgames.shell import Shell

# A guessed line may be another visitor's, so it gets far less than a typed one.
LIMITS = {"cpu_seconds": 0.25, "memory_mb": 4, "processes": 16}
WRITTEN_BYTES = 4 << 20


class _NoTerminal(Terminal):
    """Has the shape of the visitor's. It shows nothing, and nobody types at it."""

    def __init__(self, real: Terminal, abandon: Callable[[], NoReturn]) -> None:
        super().__init__()
        self.name, self.columns, self.rows = real.name, real.columns, real.rows
        self._abandon = abandon

    def write_now(self, data: bytes) -> None:
        pass

    async def ask(self, prompt: str, realm: str, *, hidden: bool = False) -> str | None:
        self._abandon()

    async def ask_command(
        self, prompt: str, completer: Completer, resume: bytes | None = None
    ) -> str | None:
        self._abandon()

    def set_history(self, lines: Sequence[str]) -> None:
        pass

    @contextlib.contextmanager
    def raw(self) -> Iterator[None]:
        yield

    async def _receive(self) -> bytes:
        self._abandon()


class _NoSandbox:
    """Wants what the real one wants, so that the model is not asked in its place."""

    def __init__(self, real: SandboxRoute, abandon: Callable[[], NoReturn]) -> None:
        self._real = real
        self._abandon = abandon

    def wants(self, process: Process, program: str, path: str) -> bool:
        return self._real.wants(process, program, path)

    def allows(self, process: Process, shasum: str) -> bool:
        return self._real.allows(process, shasum)

    async def answer(self, call: Call) -> int:
        self._abandon()

    async def answer_foreign(self, call: Call, path: str) -> int:
        self._abandon()

    async def close(self) -> None:
        pass


async def run_on_fork(shell: Shell, line: str, model: ModelRoute) -> None:
    """Run `line` as `shell` would now. All that is left of it is what it asked `model`."""
    real = shell.process
    memory = real.memory.fork()
    quota = memory.tree.quota
    memory.tree.quota = Quota(
        min(quota.bytes, memory.tree.used_bytes + WRITTEN_BYTES), quota.inodes
    )

    def abandon() -> NoReturn:
        context.kill_all()
        raise Killed

    sandbox = router_of(real).sandbox
    router = Router(model, _NoSandbox(sandbox, abandon) if sandbox else None)
    limits = real.context.limits.model_copy(update=LIMITS)
    account = Account(real.context.account.share)
    context = Context(memory, router, limits, real.context.mount, real.context.open_socket, account)
    terminal = _NoTerminal(real.terminal, abandon) if real.terminal else None
    # A new `Login` logs nothing, captures nothing and refuses every download.
    login = Login(
        real.login.user,
        real.login.source,
        lambda event: None,
        terminal,
        password=real.login.password,
    )
    process = Process(context, login, real.files.credentials)
    process.argv, process.environ = real.argv, real.environ.copy()
    process.descriptors = {number: (terminal or Device()).hold() for number in range(3)}
    twin = Shell.restore(process, shell.snapshot())
    try:
        await process.supervise(lambda: twin.execute(line))
    finally:
        context.kill_all()  # its background jobs
