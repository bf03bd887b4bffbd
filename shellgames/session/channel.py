"""One SSH channel inside its session: a shell, a command or a file transfer."""

import asyncio
import errno
import itertools
import posixpath
import signal
import time
import traceback

from shellgames.events import Fault, SessionParameters
from shellgames.kernel.process import Context, Login, Process, Signalled, refuse_download
from shellgames.session import protocol
from shellgames.session.calls import Caller
from shellgames.session.capturing import FileWatcher
from shellgames.session.entry import banner, ensure_account, log_login, login_process, resumed_login
from shellgames.session.evidence import Evidence
from shellgames.session.file_service import FileService
from shellgames.session.network_service import NetworkService
from shellgames.session.outbox import Outbox
from shellgames.session.stdio import ChannelTerminal, PipedInput, PipedOutput
from shellgames.session.wire import Wire
from shellgames.shell.ledger import FREE_BYTES
from shellgames.shell.limits import SNAPSHOT_CHARACTERS
from shellgames.shell.login import login as run_login_shell
from shellgames.timeline.timeline import Timeline

HANG_UP_GRACE_S = 1.0  # for a shell to write its history
REFUSED = 254  # sshd's status when it cannot start a shell
_COWRIES_NAMES = {"x86_64": "linux-x64-lsb", "armv7l": "linux-arm-lsb"}


class Channel:
    def __init__(
        self,
        context: Context,
        outbox: Outbox,
        watcher: FileWatcher,
        request: protocol.Open,
        host: str,
        terminal: str,
    ) -> None:
        """`host` is the decoy's address, and `terminal` a free name such as "pts/0"."""
        self.number = request.channel
        self.evidence = Evidence(self.number, request.source, outbox, watcher)
        self.downloads = False
        self.ended = False
        self.terminal: ChannelTerminal | None = None
        self._context, self._outbox, self._request, self._host = context, outbox, request, host
        self._wire = Wire(self.number, outbox)
        self._process: Process | None = None
        self._file_requests: asyncio.Queue[protocol.FileRequest | None] = asyncio.Queue()
        self._fetches: dict[int, asyncio.Future[protocol.Fetched]] = {}
        self._fetch_ids = itertools.count()
        self._uplink = Caller(self.number, outbox.post)
        self._calls: asyncio.Queue[protocol.Call | None] = asyncio.Queue()
        self._held: list[protocol.Down] | None = None  # until a resumed shell is at its prompt
        if request.terminal and not request.files_only:
            self.terminal = ChannelTerminal(self._wire, terminal, request.terminal, self._reader)
        if request.resume is not None:
            self._held = []
            self._wire.on_first_want = self._receive_held

    @property
    def can_move(self) -> bool:
        """Say whether the gateway has all that it needs to go on in another actor."""
        if not (self._process and self._wire.wanted and self._wire.wanted.resume is not None):
            return False
        # A snapshot leaves out what `exec` has opened, and large variables.
        is_small = self._context.account.shell_bytes + FREE_BYTES <= SNAPSHOT_CHARACTERS
        return is_small and self._process.descriptors == dict.fromkeys(range(3), self.terminal)

    def login(
        self, user: str, terminal: ChannelTerminal | None = None, since: float | None = None
    ) -> Login:
        return Login(
            user,
            self._request.source[0],
            self.evidence.emit,
            terminal,
            time=since or time.time(),
            password=self._request.password,
            uplink=self._uplink,
            fetch=self._fetch if self.downloads else refuse_download,
            capture=self.evidence.capture,
            author=self.evidence.author,
        )

    async def run(self) -> None:
        try:
            status = await self._serve()
        except OSError:  # the session is at its limit of processes
            self._wire.write(2, b"shell request failed: Resource temporarily unavailable\n")
            status = REFUSED
        except Exception:
            self.evidence.emit(Fault("shell", traceback.format_exc()))
            status = Signalled(128 + signal.SIGSEGV)
        self._end(status)

    def receive(self, message: protocol.Down) -> None:
        if self._held is not None:
            self._held.append(message)
            return
        match message:
            case protocol.Input():
                self._wire.answer(message.data)
            case protocol.Drained():
                self._wire.drained(message.size)
            case protocol.Signal():
                self._signal_foreground(message.number)
                self._wire.withdraw()
            case protocol.Resize() if self.terminal:
                self.terminal.columns, self.terminal.rows = message.columns, message.rows
                self._signal_foreground(signal.SIGWINCH)
                self._outbox.settled.set()
            case protocol.Complete():
                self._complete(message.text)
            case protocol.FileRequest():
                self._file_requests.put_nowait(message)
            case protocol.Fetched() if message.id in self._fetches:
                self._fetches.pop(message.id).set_result(message)
            case protocol.Answer():
                self._uplink.answered(message)
            case protocol.Call():
                self._calls.put_nowait(message)
            case protocol.Close():
                self._hang_up()

    def _receive_held(self) -> None:
        held, self._held = self._held or [], None
        for message in held:
            self.receive(message)

    async def _serve(self) -> int:
        request, terminal = self._request, self.terminal
        if request.network_only:
            login = self.login("root")
            return await NetworkService(self._context, login).serve(self._calls, self._outbox)
        user = await ensure_account(self._context, request.user)
        machine = self._context.memory.machine
        resumed = resumed_login(machine, request)
        login = self.login(request.user, terminal, resumed.started if resumed else None)
        process = self._process = login_process(self._context, login, user, request, self._host)
        greets = terminal and request.command is None and request.resume is None
        previous = Timeline.of(self._context.memory).last_login(user.name) if greets else None
        logged = log_login(process, request, resumed)
        if terminal and greets:
            terminal.write_now(banner(process, previous))
        status = await self._run(process)
        machine.log_logout(logged)
        return status

    async def _run(self, process: Process) -> int:
        request, terminal = self._request, self.terminal
        if request.files_only:
            process.argv = ["/usr/lib/openssh/sftp-server"]
            return await process.supervise(lambda: self._serve_files(process))
        if request.resume is None:
            architecture = self._context.memory.machine.architecture
            process.emit(
                SessionParameters(_COWRIES_NAMES.get(architecture, f"linux-{architecture}-lsb"))
            )
        pipes = [] if terminal else [PipedOutput(self._wire, 1), PipedOutput(self._wire, 2)]
        streams = [terminal.hold() for _ in range(3)] if terminal else [PipedInput(self._wire)]
        process.descriptors = dict(enumerate([*streams, *pipes]))
        if not terminal and request.command is None:
            self._wire.write(1, banner(process, None))
        status = await process.supervise(
            lambda: run_login_shell(process, request.command, request.resume)
        )
        for pipe in pipes:  # like sshd, wait for background processes that can still write
            await pipe.released.wait()
        return status

    async def _serve_files(self, process: Process) -> int:
        service = FileService(process)
        try:
            while request := await self._file_requests.get():
                try:
                    result = await service.perform(request.operation, request.arguments)
                    reply = protocol.FileReply(self.number, request.id, result)
                except OSError as error:
                    reply = protocol.FileReply(
                        self.number, request.id, None, error.errno or errno.EIO
                    )
                self._outbox.save_due = True
                self._outbox.post(reply)
        finally:
            service.close()
        return 0

    async def _fetch(self, url: str) -> bytes:
        number = next(self._fetch_ids)
        self._fetches[number] = asyncio.get_running_loop().create_future()
        self._outbox.post(protocol.Fetch(self.number, number, url))
        try:
            fetched = await asyncio.shield(self._fetches[number])
        finally:
            self._fetches.pop(number, None)
        if fetched.errno:
            raise OSError(fetched.errno, fetched.reason)
        return fetched.content

    def _complete(self, text: str) -> None:
        start, candidates = len(text), list[str]()
        try:
            if self.terminal and self.terminal.completer:
                start, candidates = self.terminal.completer(text)
        except Exception:
            self.evidence.emit(Fault("completion", traceback.format_exc()))
        self._outbox.post(protocol.Completions(self.number, start, candidates))

    def _reader(self) -> str:
        group = self.terminal.foreground if self.terminal else 0
        newest_first = reversed(self._context.running.values())
        argv = next((each.argv for each in newest_first if each.group == group), None)
        return posixpath.basename(argv[0]) if argv else ""

    def _signal_foreground(self, number: int) -> None:
        if self._process and number:
            group = self.terminal.foreground if self.terminal else self._process.group
            self._context.signal_group(group, number)

    def _hang_up(self) -> None:
        self._wire.close()
        hung_up = Signalled(128 + signal.SIGHUP)
        if self._request.files_only or self._request.network_only:
            self._file_requests.put_nowait(None)
            self._calls.put_nowait(None)
            return
        if self.terminal and self._process:
            for group in {self.terminal.foreground, self._process.group}:
                self._context.signal_group(group, signal.SIGHUP)
        # Without a terminal nothing is signalled: a command that was sent goes on unseen.
        asyncio.get_running_loop().call_later(HANG_UP_GRACE_S, self._end, hung_up)

    def _end(self, status: int) -> None:
        # Bots append with one command after another, so a command's end is only that of a line.
        self.evidence.line_ended(last=self._request.command is None)
        if not self.ended:
            self.ended = True
            self._wire.close()
            number = status - 128 if isinstance(status, Signalled) else 0
            self._outbox.post(protocol.Exit(self.number, int(status), number))
