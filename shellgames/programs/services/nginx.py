"""nginx as a program: starting, stopping, and checking its configuration."""

import functools
import itertools
import posixpath
import re

from shellgames.events import MachineChanged
from shellgames.posix.errors import Failure
from shellgames.posix.globbing import has_magic, matches
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import Deferred
from shellgames.programs.registry import program
from shellgames.programs.web.server import WebServer
from shellgames.timeline.reading import names_in

NGINX_CONF_BYTES = 1 << 16
INCLUDED_FILES = 64
_TABLES = {"types", "map", "geo", "split_clients", "charset_map"}  # which hold no directives
_OF_ONE_VALUE = ("include", "root", "alias", "proxy_pass", "fastcgi_pass", "server_tokens", "pid")
_NGINX_CONF = "/etc/nginx/nginx.conf"
_NGINX_TOKEN = re.compile(r"""#.*|"[^"]*+"|'[^']*+'|[{};]|(?:\$\{\w+\}|[^\s{};])++""")


@program("nginx", files_only=True, short_name=True)
async def nginx(call: Call) -> int:
    """Starting and stopping are always computed. Only its reports are left to other routes."""
    if call.arguments and "-s" not in call.arguments:
        raise Deferred(_nginx)
    return await _nginx(call)


async def _nginx(call: Call) -> int:
    machine, words = call.memory.machine, call.arguments
    path = dict(itertools.pairwise(words)).get("-c", _NGINX_CONF)
    tests = "-t" in words or "-T" in words
    if "-v" in words or "-V" in words:
        call.write_error(f"nginx version: {WebServer.name}\n")
    elif call.files.credentials.uid:
        raise Failure('[emerg] open() "/run/nginx.pid" failed (13: Permission denied)')
    elif fault := await nginx_fault(call, path):
        call.fail(f"[emerg] {fault}")
        if tests:
            call.warn(f"configuration file {path} test failed")
    elif tests:
        call.warn(f"the configuration file {path} syntax is ok")
        call.warn(f"configuration file {path} test is successful")
        if "-T" in words:
            await (reader := _Reader(call)).read(path)
            await call.print(*(f"# configuration file {n}:\n{t}" for n, t in reader.texts.items()))
    elif "stop" in words or "quit" in words:
        machine.stop_service("nginx")
        call.process.emit(MachineChanged("service", "nginx", "stopped"))
    elif "-s" not in words:
        if (state := machine.services.get("nginx")) and state.running:
            call.warn("[emerg] bind() to 0.0.0.0:80 failed (98: Address already in use)")
            raise Failure("[emerg] still could not bind()")
        machine.start_service("nginx")
        call.process.emit(MachineChanged("service", "nginx", "started"))
    return call.status


async def nginx_fault(call: Call, path: str = _NGINX_CONF) -> str | None:
    try:
        await _Reader(call).read(path)
    except _Fault as fault:
        return str(fault)
    return None


class _Fault(Exception):
    """What nginx says of a configuration that it refuses."""


class _Reader:
    """Checks braces, semicolons, includes and the names of directives."""

    def __init__(self, call: Call) -> None:
        self.call, self.texts = call, dict[str, str]()

    @functools.cached_property
    def _program(self) -> bytes:
        """The real program has the name of each directive in it."""
        inode = self.call.files.probe("/usr/sbin/nginx")
        is_real = inode and inode.listed and not inode.is_made_up
        return self.call.memory.tree.read(inode) if inode and is_real else b""

    async def read(self, path: str, place: str = "", outer: tuple[str, ...] = ()) -> None:
        try:
            text = decode((await self.call.read_file(path))[:NGINX_CONF_BYTES])
        except OSError as error:
            raise _Fault(
                f'open() "{path}" failed ({error.errno}: {error.strerror}){place}'
            ) from None
        if path in self.texts or len(self.texts) >= INCLUDED_FILES:
            return
        self.texts[path] = text
        blocks, words, line, seen = [*outer], list[str](), 1, 0
        for token in _NGINX_TOKEN.finditer(text):
            line, seen = line + text.count("\n", seen, token.start()), token.start()
            mark, place = token[0], f" in {path}:{line}"
            if mark not in ("{", "}", ";"):
                words += [mark.strip("'\"")] * (mark[0] != "#")
                continue
            if (words or len(blocks) == len(outer)) if mark == "}" else not words:
                raise _Fault(f'unexpected "{mark}"{place}')
            if mark == "}":
                blocks.pop()
            elif not _TABLES.intersection(blocks[-1:]):
                await self._check(words, place, (*blocks[-1:],))
            blocks += words[: mark == "{"]
            words = []
            await self.call.checkpoint()
        if words or len(blocks) > len(outer):
            expected, line = '";" or "}"' if words else '"}"', text.count("\n") + 1
            raise _Fault(f"unexpected end of file, expecting {expected} in {path}:{line}")

    async def _check(self, words: list[str], place: str, outer: tuple[str, ...]) -> None:
        name, *values = words
        if self._program and encode(f"{name}\0") not in self._program:
            raise _Fault(f'unknown directive "{name}"{place}')
        if name in _OF_ONE_VALUE and len(values) != 1:
            raise _Fault(f'invalid number of arguments in "{name}" directive{place}')
        if name == "include":
            directory, pattern = posixpath.split(posixpath.join("/etc/nginx", values[0]))
            found = (
                each for each in names_in(self.call.files, directory) if matches(pattern, each)
            )
            for each in [*found][:INCLUDED_FILES] if has_magic(pattern) else [pattern]:
                await self.read(posixpath.join(directory, each), place, outer)
