"""Redis's side of a connection: its password, its settings, its snapshots, and its protocol."""

import contextlib
import functools
import hashlib
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence

from shellgames.databases.redis import commands, rdb
from shellgames.databases.redis.keyspace import DATA_BYTES, DATABASES, Keyspace
from shellgames.databases.redis.protocol import OK, Refusal, Reply, Status, on_the_wire, words_of
from shellgames.events import DatabaseQuery, MachineChanged, NetworkAttempt
from shellgames.kernel.streams import Stream
from shellgames.personas.seeding import REDIS, redis_version
from shellgames.personas.templates import seeded
from shellgames.posix.text import decode, encode
from shellgames.programs.databases import redis_info
from shellgames.programs.network.bait import check_secret
from shellgames.programs.network.daemon import Daemon
from shellgames.programs.network.servers import server

CONFIGURATION = "/etc/redis/redis.conf"
WORDS = 4096  # of one command, and commands of one transaction
_DEFAULTS = {
    "dir": "/var/lib/redis",
    "dbfilename": "dump.rdb",
    "requirepass": "",
    "replicaof": "",
    "save": "3600 1 300 100 60 10000",
    "maxmemory": "0",
    "maxmemory-policy": "noeviction",
    "protected-mode": "yes",
    "port": "6379",
    "bind": "127.0.0.1 -::1",
    "appendonly": "no",
    "stop-writes-on-bgsave-error": "yes",
    "rdbcompression": "yes",
    "slave-read-only": "yes",
    "enable-protected-configs": "no",
    "masterauth": "",
    "databases": str(DATABASES),
}
_NOT_ALLOWED = (
    'ERR {0} command not allowed. If the enable-{1}-command option is set to "local", you can run '
    "it from a local connection, otherwise you need to set this option in the configuration file, "
    "and then restart the server."
)


@server(REDIS)
class Redis(Daemon):
    """A method named `_do_X` is the command X."""

    service = REDIS
    account = "redis"
    number = 0  # of the selected database
    queue: list[Sequence[str]] | None = None  # between MULTI and EXEC
    _is_known = False

    async def command(self, words: Sequence[str]) -> Reply:
        await self.process.budget.checkpoint()
        reply: Reply
        try:
            reply = await self._run(words[0].lower(), words[1:])
        except Refusal as refusal:
            reply = refusal
        error = str(reply) if isinstance(reply, Refusal) else None
        query = shlex.join(word[:4096] for word in words[:64])
        self.process.emit(DatabaseQuery("redis", "default", str(self.number), query, error))
        return reply

    async def state(self) -> tuple[int, bool]:
        return self.number, self.queue is not None

    async def serve(self, stream: Stream) -> None:
        while (words := await _request(stream)) is not None:
            if words:
                await stream.write(on_the_wire(await self.command(words)))
                if words[0].lower() in ("quit", "shutdown"):
                    return

    async def _run(self, name: str, arguments: Sequence[str]) -> Reply:
        memory = self.process.memory
        self.space = Keyspace(
            memory.databases.get(REDIS) or seeded(memory.machine, REDIS), self.number
        )
        own: Callable[..., Reply] | None = (
            getattr(self, f"_do_{name}", None) if name.isalpha() else None
        )
        shared = commands.COMMANDS.get(name)
        if name == "auth":
            return await self._authenticate(arguments)
        if not (run := own or (shared and functools.partial(shared.run, self.space))):
            start = "".join(f"'{each[:128]}' " for each in arguments[:16])
            raise Refusal(f"ERR unknown command '{name[:128]}', with args beginning with: {start}")
        commands.check_arity(name, run, *arguments)
        if not self._is_known and name != "quit" and self.settings()["requirepass"]:
            raise Refusal("NOAUTH Authentication required.")
        self._is_known = True
        if self.queue is not None and name not in ("exec", "discard"):
            self.queue = [*self.queue, (name, *arguments)][:WORDS]
            return Status("QUEUED")
        if name == "exec":
            queued, self.queue = self.queue, None
            return run() if queued is None else [await self.command(words) for words in queued]
        reply = run(*arguments)
        if shared and shared.writes:
            self._keep()
        return reply

    def settings(self) -> dict[str, str]:
        text = self.text_of(CONFIGURATION)
        included = re.findall(r"(?m)^include (\S+)", text)[:4]
        lines = re.findall(
            r"(?m)^([a-z][\w-]*) (.*)", "\n".join([text, *map(self.text_of, included)])
        )
        return _DEFAULTS | {name: value.strip('" ') for name, value in lines} | self.space.settings

    def _keep(self) -> None:
        self.process.memory.databases.put(REDIS, self.space.stored())

    def _change(self, name: str, value: str) -> None:
        self.space.settings[name] = value[:4096]
        self._keep()
        self.process.emit(MachineChanged("database", f"redis setting {name}", value))

    async def _authenticate(self, arguments: Sequence[str]) -> Reply:
        if len(arguments) not in (1, 2):
            raise commands.wrong_arity("auth")
        user, typed = ("default", *arguments)[-2:]
        required = self.settings()["requirepass"]
        secret = (
            "redis" if required == self.process.memory.machine.decoy.password("redis") else None
        )
        is_bait = await check_secret(self.process, typed, secret, service="redis", user=user)
        if not required:
            raise Refusal(
                "ERR AUTH <password> called without any password configured for the default user. "
                "Are you sure your configuration is correct?"
            )
        if user != "default" or not (is_bait or typed == required):
            raise Refusal("WRONGPASS invalid username-password pair or user is disabled.")
        self._is_known = True
        return OK

    def _do_ping(self, text: str | None = None) -> Reply:
        return Status("PONG") if text is None else text

    def _do_echo(self, text: str) -> Reply:
        return text

    def _do_quit(self) -> Reply:
        return OK

    def _do_select(self, number: str) -> Reply:
        if not 0 <= commands.integer(number) < DATABASES:
            raise Refusal("ERR DB index is out of range")
        self.number = int(number)
        return OK

    def _do_multi(self) -> Reply:
        self.queue = []
        return OK

    def _do_exec(self) -> Reply:
        raise Refusal("ERR EXEC without MULTI")

    def _do_discard(self) -> Reply:
        if self.queue is None:
            raise Refusal("ERR DISCARD without MULTI")
        self.queue = None
        return OK

    def _do_config(self, verb: str, *arguments: str) -> Reply:
        settings = self.settings()
        if verb.lower() == "get" and arguments:
            names = commands.matching(settings, arguments[0].lower())
            return [word for name in names for word in (name, settings[name])]
        if verb.lower() in ("rewrite", "resetstat"):
            return OK
        if verb.lower() not in ("get", "set"):
            raise Refusal(f"ERR unknown subcommand '{verb[:128]}'. Try CONFIG HELP.")
        if len(arguments) != 2:
            raise commands.wrong_arity(f"config|{verb.lower()}")
        name, value = arguments[0].lower(), arguments[1]
        if name not in settings:
            raise Refusal(f"ERR Unknown option or number of arguments for CONFIG SET - '{name}'")
        if problem := self._objection(name, value, settings):
            raise Refusal(
                f"ERR CONFIG SET failed (possibly related to argument '{name}') - {problem}"
            )
        self._change(name, self.process.files.cwd if name == "dir" else value)
        return OK

    def _objection(self, name: str, value: str, settings: dict[str, str]) -> str | None:
        if name.startswith("enable-") or name == "databases":
            return "can't set immutable config"
        if name in ("dir", "dbfilename") and settings["enable-protected-configs"] == "no":
            return "can't set protected config"
        if name == "dbfilename" and "/" in value:
            return "dbfilename can't be a path, just a filename"
        try:
            self.process.files.change_directory(value if name == "dir" else "/")
        except OSError as error:
            return error.strerror
        return None

    def _do_save(self) -> Reply:
        settings, files = self.settings(), self.process.files
        draft = posixpath.join(settings["dir"], f"temp-{self.service_state.pid}.rdb")
        version = redis_version(self.process.memory.machine)
        try:
            files.write(draft, rdb.snapshot(self.space, version, self.space.now))
            files.rename(draft, posixpath.join(settings["dir"], settings["dbfilename"]))
        except OSError:
            with contextlib.suppress(OSError):
                files.unlink(draft)
            raise Refusal("ERR") from None
        return OK

    def _do_bgsave(self) -> Reply:
        with contextlib.suppress(Refusal):
            self._do_save()
        return Status("Background saving started")

    def _do_replicaof(self, host: str, port: str) -> Reply:
        """The server would now fetch data, and then often a module, from that address."""
        if (host.lower(), port.lower()) == ("no", "one"):
            self._change("replicaof", "")
        else:
            self.process.emit(
                NetworkAttempt("redis-server", host[:255], commands.integer(port) % 65536)
            )
            self._change("replicaof", f"{host} {port}")
        return OK

    _do_slaveof = _do_replicaof

    def _do_role(self) -> Reply:
        host, _, port = self.settings()["replicaof"].rpartition(" ")
        return ["slave", host, commands.integer(port), "connect", -1] if host else ["master", 0, []]

    def _do_info(self, *sections: str) -> Reply:
        return redis_info.info(self.process.memory.machine, self.space, self.settings(), sections)

    def _do_time(self) -> Reply:
        return [str(int(self.space.now)), str(int(self.space.now % 1 * 1e6))]

    def _do_module(self, verb: str, *_: str) -> Reply:
        if verb.lower() != "list":
            raise Refusal(_NOT_ALLOWED.format("MODULE", "module"))
        return []

    def _do_debug(self, *_: str) -> Reply:
        raise Refusal(_NOT_ALLOWED.format("DEBUG", "debug"))

    def _do_eval(self, *_: str) -> Reply:
        raise Refusal("NOPERM this user has no permissions to run the 'eval' command")

    def _do_acl(self, verb: str, *_: str) -> Reply:
        password = self.settings()["requirepass"]
        hashed = f"#{hashlib.sha256(encode(password)).hexdigest()}" if password else "nopass"
        rules = [f"user default on {hashed} ~* &* +@all -eval"]
        replies: dict[str, Reply] = {"whoami": "default", "users": ["default"], "list": rules}
        return replies.get(verb.lower(), OK)

    def _do_client(self, verb: str, *_: str) -> Reply:
        place = f"addr={self.peer}:{32768 + self.process.pid % 28000} laddr={self.peer}:{self.port}"
        line = f"id={self.process.pid} {place} fd=8 name= age=0 idle=0 flags=N db={self.number}"
        return f"{line} cmd=client|list user=default\n" if verb.lower() == "list" else OK

    def _do_shutdown(self, *_: str) -> Reply:
        self.stop()
        return OK


async def _request(stream: Stream) -> list[str] | None:
    """Read a command, typed as a line or sent as an array. None means the end."""
    line = await stream.readline()
    if not line or len(line) > DATA_BYTES:
        return None
    if not (count := re.fullmatch(rb"\*(\d{1,3})\r?\n", line)):
        return words_of(decode(line))
    words, room = [], DATA_BYTES
    for _ in range(int(count[1])):
        size = re.fullmatch(rb"\$(\d{1,7})\r?\n", await stream.readline())
        if not size or (room := room - int(size[1])) < 0:
            return None
        words.append(decode((await stream.read_exactly(int(size[1]) + 2))[:-2]))
    return words
