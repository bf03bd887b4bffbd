"""A session channel: its requests, its flow control, and the order of logging and showing."""

import asyncio
import contextlib
import logging
import signal
import time
from collections.abc import Callable, Iterator, Mapping

import asyncssh

from shellgames import events
from shellgames.log_format import COMMAND_LINE
from shellgames.posix.text import decode, encode
from shellgames.session import protocol
from shellgames.session.protocol import WINDOW_BYTES, Mode, TerminalShape
from shellgames.shares.time import QUANTUM_S
from ssh_gateway.channels.handler import Handler
from ssh_gateway.channels.pipes import PipeHandler
from ssh_gateway.channels.sftp import SftpHandler
from ssh_gateway.channels.terminal import TerminalHandler
from ssh_gateway.connection import Calls, Connection
from ssh_gateway.records.recordings import Recording
from ssh_gateway.sessions.interface import Link
from ssh_gateway.terminal.modes import Modes

logger = logging.getLogger(__name__)

BACKLOG_BYTES = 1 << 20  # past this, SSH's flow control holds the visitor back
STALLED_BYTES = 2 << 20  # what asyncssh may hold besides, in a direction that has stalled
SOURCE_BUFFER_BYTES = 128 << 20
ECHO_HOLD_S = 0.01  # a line's echo waits this long for its answer, to share a packet with it
LOGGED_OUTPUT_BYTES = 4096
VARIABLES = 128
VARIABLE_CHARACTERS = 1024
SFTP_SERVERS = ("/usr/lib/openssh/sftp-server", "/usr/lib/sftp-server")  # as for `sftp -s`


class Channel(asyncssh.SSHServerSession[bytes]):
    def __init__(self, connection: Connection) -> None:
        self.number = connection.parts.sessions.next_channel()
        self._connection = connection
        self._shape: TerminalShape | None = None
        self.terminal_name = ""  # set before `pty_requested`
        self._modes = Modes({})
        self._environ: dict[str, str] = {}
        self._start: Callable[[], None] | None = None
        self._handler: Handler | None = None
        self._link: Link | None = None  # None before the start and after `Exit`
        self._calls: Calls | None = None
        self._recording: Recording | None = None
        self._to_session: list[protocol.Down] = []
        self._to_visitor: list[tuple[int, bytearray]] = []
        self._undrained = 0
        self._buffered = 0  # as counted for the source
        self._output: bytearray | None = None  # the start of what the current command prints
        self._output_size = 0
        self._window_full = False
        self._just_typed = False  # the visitor spoke last, not the session
        self._echo_timer: asyncio.TimerHandle | None = None

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._ssh = chan
        self._connection.channels[self.number] = self.advance

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.channels.pop(self.number, None)
        self._connection.parts.buffers.add(self._connection.view.source, -self._buffered)
        self._buffered = 0
        if self._handler:
            self._handler.abandon()
            self.send(protocol.Close(self.number))
            self._pass_to_session()

    def pty_requested(
        self, term_type: str, term_size: tuple[int, int, int, int], term_modes: Mapping[int, int]
    ) -> bool:
        if self._handler:
            return False
        name, self._modes = (
            (term_type or self.terminal_name)[:VARIABLE_CHARACTERS],
            Modes(term_modes),
        )
        self._shape = TerminalShape(name, *_dimensions(*term_size[:2]), self._modes.echo)
        self._connection.log_sparingly(events.ClientSize(*term_size[:2]))
        return True

    def variable_requested(self, name: str, value: str) -> bool:
        name, value = name[:VARIABLE_CHARACTERS], value[:VARIABLE_CHARACTERS]
        self._connection.log_sparingly(events.ClientVariable(name, value))
        accepted = (name == "LANG" or name.startswith("LC_")) and len(self._environ) < VARIABLES
        if accepted:
            self._environ[name] = value
        return accepted

    def shell_requested(self) -> bool:
        self._start = lambda: self._open(None)
        return True

    def exec_requested(self, command: str) -> bool:
        line = command.partition("\0")[0]
        self._start = lambda: self._open(line, files_only=line.strip() in SFTP_SERVERS)
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        self._start = lambda: self._open(None, files_only=True)
        return subsystem == "sftp"

    def session_started(self) -> None:
        assert self._start
        self._start()

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if not self._shape:
            return
        columns, rows = _dimensions(width, height)
        self._shape = TerminalShape(self._shape.term, columns, rows, self._shape.echo)
        if isinstance(self._handler, TerminalHandler):
            if self._recording:
                self._recording.resized(columns, rows)
            self._handler.resize(columns)
            self.send(protocol.Resize(self.number, columns, rows))
            self.advance()

    def signal_received(self, name: str) -> None:
        number = signal.Signals.__members__.get(f"SIG{name}")
        if number and self._handler and self._connection.requests.take():
            self._handler.handle(protocol.Unwant(self.number))
            self.send(protocol.Signal(self.number, number))
            self.advance()

    def break_received(self, msec: int) -> bool:
        return self._shape is not None

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if self._handler:
            if self._recording:
                self._recording.typed(data)
            self._handler.receive(data)
            self._just_typed = True
            self.advance()

    def eof_received(self) -> bool:
        if self._handler:
            self._handler.at_end = True
            self.advance()
        return True

    def pause_writing(self) -> None:
        self._window_full = True

    def resume_writing(self) -> None:
        self._window_full = False
        asyncio.get_running_loop().call_soon(self.advance)

    def write(self, data: bytes, descriptor: int = 1) -> None:
        if self._to_visitor and self._to_visitor[-1][0] == descriptor:
            self._to_visitor[-1][1].extend(data)
        elif data:
            self._to_visitor.append((descriptor, bytearray(data)))

    def send(self, message: protocol.Down) -> None:
        self._to_session.append(message)

    def log(self, event: events.Event) -> None:
        if isinstance(event, events.CommandInput):
            self._log_output()
            self._output = bytearray()
            if len(event.input) > events.EVENT_CHARACTERS:  # the log cuts it short
                self.keep(protocol.Captured(self.number, COMMAND_LINE, [encode(event.input)]))
        self._connection.log(event, self.number)

    def keep(self, message: protocol.Brought) -> asyncio.Future[None]:
        return self._connection.keep(message)

    def advance(self) -> None:
        self._connection.share.run(self._take_turn)

    def _take_turn(self) -> bool:
        """Work on the input for a moment and pass on the results. Say whether there is more."""
        if not (handler := self._handler):
            return False
        more = False
        if not (self._window_full or self._connection.congested or self._ssh.is_closing()):
            with self._containing_faults():
                more = self._work(handler)
        answered = any(isinstance(message, protocol.Input) for message in self._to_session)
        self._pass_to_session()
        if not (answered and self._just_typed and self._to_visitor):
            self._flush_output()
        elif self._echo_timer is None:
            loop = asyncio.get_running_loop()
            self._echo_timer = loop.call_later(ECHO_HOLD_S, self._flush_output)
        if len(handler.backlog) >= BACKLOG_BYTES and not self._ssh.is_closing():
            self._ssh.pause_reading()
        else:
            self._ssh.resume_reading()
        self._count_buffers(len(handler.backlog))
        return more

    def _count_buffers(self, backlog: int) -> None:
        """Flow control bounds each channel, but a source can open thousands. This one then ends."""
        stalled = (backlog >= BACKLOG_BYTES) + self._window_full
        size = 0 if self._ssh.is_closing() else backlog + stalled * STALLED_BYTES
        if (growth := size - self._buffered) == 0:
            return
        buffers, source = self._connection.parts.buffers, self._connection.view.source
        buffers.add(source, growth)
        self._buffered = size
        own, network = buffers.of(source), buffers.of_network(source)
        crowded = network > 2 * SOURCE_BUFFER_BYTES and source == buffers.largest_beside(source)
        if growth > 0 and (own > SOURCE_BUFFER_BYTES or crowded):
            self._connection.log(events.ConnectionDropped("too much unread data"), self.number)
            self._ssh.abort()

    def _work(self, handler: Handler) -> bool:
        if self._undrained >= WINDOW_BYTES // 4:
            self.send(protocol.Drained(self.number, self._undrained))
            self._undrained = 0
        deadline = time.monotonic() + QUANTUM_S
        while handler.step():
            if time.monotonic() > deadline:
                return True
        return False

    def _pass_to_session(self) -> None:
        self._connection.parts.log.flush()
        messages, self._to_session = self._to_session, []
        if self._link:
            for message in messages:
                self._link.send(message)

    def _flush_output(self) -> None:
        if self._echo_timer:
            self._echo_timer.cancel()
            self._echo_timer = None
        self._connection.parts.log.flush()
        pieces, self._to_visitor = self._to_visitor, []
        if self._ssh.is_closing():
            return
        for descriptor, data in pieces:
            if self._recording:
                self._recording.shown(bytes(data))
            self._ssh.write(bytes(data), asyncssh.EXTENDED_DATA_STDERR if descriptor == 2 else None)

    def _open(self, command: str | None, *, files_only: bool = False) -> None:
        connection, shape = self._connection, None if files_only else self._shape
        if command is not None:
            self.log(events.CommandInput(command))
            connection.parts.log.flush()
        if shape:
            self._handler = TerminalHandler(self, shape, self._modes)
            name = f"{connection.origin['session']}-{self.number}"
            self._recording = connection.parts.recordings.start(name, connection.view.source, shape)
        else:
            self._handler = SftpHandler(self) if files_only else PipeHandler(self, command)
        assert connection.login
        request = protocol.Open(
            self.number,
            connection.login.user,
            (str(connection.trail.shown.address), connection.trail.shown.port),
            connection.dialled.port,
            command,
            shape,
            self._environ,
            files_only,
            password=connection.login.password,
            key=connection.login.key,
        )
        self._link = connection.parts.sessions.open(
            connection.login.view, request, self._deliver, self.keep
        )
        self._calls = connection.parts.calls(connection, connection.login.view, self._link)
        connection.hold()

    def _deliver(self, messages: list[protocol.Up]) -> None:
        self._just_typed = False
        with self._containing_faults():
            for message in messages:
                self._handle(message)
        if not self._handler:  # a background job's events, which no output follows
            self._connection.parts.log.flush()
        self.advance()

    @contextlib.contextmanager
    def _containing_faults(self) -> Iterator[None]:
        """End this channel alone, since the caller serves others too."""
        try:
            yield
        except Exception:
            logger.exception("A fault in the gateway ended a channel")
            self._ssh.abort()

    def _handle(self, message: protocol.Up) -> None:
        if isinstance(message, protocol.Logged):
            self._connection.log(message.event, self.number)
        elif isinstance(message, protocol.Call) and self._calls:
            self._calls.perform(message)
        elif isinstance(message, protocol.Unplugged) and self._calls:
            self._calls.unplug()
        elif isinstance(message, protocol.Exit):
            self._exit(message)
        elif self._handler and self._link:
            if isinstance(message, protocol.Output):
                self._count_output(message.data)
            elif isinstance(message, protocol.Want) and message.mode is Mode.COMMAND:
                self._log_output()
            self._handler.handle(message)

    def _count_output(self, data: bytes) -> None:
        self._undrained += len(data)
        if self._output is not None:
            self._output += data[: LOGGED_OUTPUT_BYTES - len(self._output)]
            self._output_size += len(data)

    def _log_output(self) -> None:
        if self._output:
            self.log(events.CommandOutput(decode(self._output), self._output_size))
        self._output, self._output_size = None, 0

    def _exit(self, ending: protocol.Exit) -> None:
        if not self._link:
            return
        self._link = None
        self._log_output()
        self._flush_output()
        if finishing := self._handler and self._handler.finish():
            finishing.add_done_callback(lambda _: self._close(ending))
        else:
            self._close(ending)

    def _close(self, ending: protocol.Exit) -> None:
        self._connection.parts.log.flush()
        if not self._ssh.is_closing():
            self._ssh.write_eof()
            if 0 < ending.signal <= signal.SIGSYS:
                name = signal.Signals(ending.signal).name.removeprefix("SIG")
                self._ssh.exit_with_signal(name, lang="")
            else:
                self._ssh.exit(ending.status)
        if self._recording:
            self._connection.log_when_ready(self._recording.close(), self.number)
        # Background processes keep this object for as long as they run.
        self._handler = self._recording = None
        self._connection.release()


def _dimensions(columns: int, rows: int) -> tuple[int, int]:
    return columns & 0xFFFF or 80, rows & 0xFFFF or 24
