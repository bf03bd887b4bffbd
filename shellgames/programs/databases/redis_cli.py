"""`redis-cli`."""

import urllib.parse
from collections.abc import Sequence

from shellgames.databases.redis.protocol import Refusal, Reply, Status, quoted, words_of
from shellgames.kernel.sockets import Socket
from shellgames.personas.seeding import REDIS
from shellgames.posix.errors import Unsupported
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.databases import clients
from shellgames.programs.databases.redis_server import Redis
from shellgames.programs.network.dialling import dial
from shellgames.programs.registry import program

_TAKE_VALUES = ("-h", "-p", "-a", "--pass", "-n", "-u", "--user", "--pattern")
_FLAGS = ("-x", "-c", "-e", "--raw", "--no-raw", "--no-auth-warning", "--scan")
_WARNING = (
    "Warning: Using a password with '-a' or '-u' option on the command line interface may not be "
    "safe.\n"
)


@program("redis-cli")
async def redis_cli(call: Call) -> int:
    options, words = _parse(call.arguments)
    if "-a" in options and "--no-auth-warning" not in options:
        call.write_error(_WARNING)
    if "-x" in options:
        words.append(decode(await call.read_all(call.stdin)))
    if "--scan" in options:
        options["--raw"], words = "", ["keys", options.get("--pattern", "*")]
    client = _Client(call, options)
    try:
        if words:
            return 0 if await client.send(words) else 1
        await client.connect()
        await client.converse()
        return 0
    finally:
        client.disconnect()


def _parse(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    options, words = {}, [*arguments]
    while words and words[0].startswith("-"):
        name = words.pop(0)
        if name not in _FLAGS and not (name in _TAKE_VALUES and words):
            raise Unsupported(f"Unrecognized option or bad number of args for: '{name}'")
        options["-a" if name == "--pass" else name] = "" if name in _FLAGS else words.pop(0)
    try:
        url = urllib.parse.urlsplit(options.get("-u", ""))
        parts = {
            "-h": url.hostname,
            "-p": url.port,
            "-a": url.password or url.username,
            "-n": url.path[1:],
        }
    except ValueError:
        raise Unsupported("Invalid URI scheme") from None
    return options | {name: str(value) for name, value in parts.items() if value}, words


class _Client:
    def __init__(self, call: Call, options: dict[str, str]) -> None:
        self.call, self.options = call, options
        self.host, port = options.get("-h", "127.0.0.1"), options.get("-p", "6379")
        self.port = int(port) if port.isdecimal() and len(port) < 6 else 0
        self.is_raw = "--raw" in options or not (call.stdout.is_terminal or "--no-raw" in options)
        self.socket: Socket | None = None

    async def connect(self) -> Socket | None:
        call = self.call
        try:
            socket = await dial(call.process, "redis-cli", self.host, self.port)
        except OSError as error:
            call.write_error(
                f"Could not connect to Redis at {self.host}:{self.port}: {error.strerror}\n"
            )
            return None
        if socket.service != REDIS:
            socket.release()
            call.write_error("Error: Server closed the connection\n")
            return None
        self.socket = socket
        if password := self.options.get("-a", call.environ.get("REDISCLI_AUTH")):
            user = [self.options["--user"]] if "--user" in self.options else []
            if isinstance(
                reply := await socket.call(Redis.command, ["AUTH", *user, password]), Refusal
            ):
                call.write_error(f"AUTH failed: {reply}\n")
        if self.options.get("-n", "0") != "0":
            await socket.call(Redis.command, ["SELECT", self.options["-n"]])
        return socket

    def disconnect(self) -> None:
        if self.socket:
            self.socket.release()
        self.socket = None

    async def send(self, words: list[str]) -> bool:
        if not (socket := self.socket or await self.connect()):
            return False
        reply, name = await socket.call(Redis.command, words), words[0].lower()
        is_refused = isinstance(reply, Refusal)
        if name == "shutdown" and not is_refused:
            self.disconnect()
        elif name in ("info", "client") and type(reply) is str:
            await self.call.write(reply)
        else:
            await self.call.print(_raw(reply) if self.is_raw else "\n".join(_formatted(reply)))
        return not (is_refused and "-e" in self.options)

    async def converse(self) -> None:
        call = self.call
        while (line := await clients.next_line(call, call.stdin, await self._prompt())) is not None:
            words = words_of(line)
            if words and call.stdin.is_terminal and words[0].lower() != "auth":
                clients.remember(call, ".rediscli_history", line)
            if words is None:
                await call.print("Invalid argument(s)")
            elif words and words[0].lower() in ("quit", "exit"):
                return
            elif words:
                await self.send(words)

    async def _prompt(self) -> str:
        if not self.socket:
            return "not connected> "
        number, is_queueing = await self.socket.call(Redis.state)
        return f"{self.host}:{self.port}{f'[{number}]' * bool(number)}{'(TX)' * is_queueing}> "


def _raw(reply: Reply) -> str:
    if isinstance(reply, list):
        return "\n".join(map(_raw, reply))
    return "" if reply is None else f"{reply}\n" if isinstance(reply, Refusal) else str(reply)


def _formatted(reply: Reply) -> list[str]:
    if not isinstance(reply, list):
        if isinstance(reply, str):
            return [reply if isinstance(reply, Status) else quoted(reply)]
        kind = "error" if isinstance(reply, Refusal) else "integer"
        return ["(nil)" if reply is None else f"({kind}) {reply}"]
    lines, width = [], len(str(len(reply)))
    for number, item in enumerate(reply, start=1):
        first, *rest = _formatted(item)
        lines += [f"{number:{width}}) {first}", *(" " * (width + 2) + line for line in rest)]
    return lines or ["(empty array)"]
