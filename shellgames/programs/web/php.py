"""Serving a PHP page, so that the site shows its database and a planted web shell answers.

This is no PHP. It follows `if`, `foreach` and `require`, and knows the functions below, of which
`query` and `e` are the shipped shop's own. Any other function gives null.
"""

import base64
import contextlib
import html
import os
import posixpath
import re
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

from shellgames.databases.sql.results import ServerError
from shellgames.kernel.streams import Buffer
from shellgames.posix.text import decode, encode
from shellgames.programs.databases.mariadb_server import MariaDb
from shellgames.programs.network.daemon import Daemon
from shellgames.programs.network.http import Request, Response
from shellgames.programs.network.servers import connect_local
from shellgames.programs.web.php_syntax import Node, Parser

SOURCE_CHARACTERS = 32 << 10
TEXT_CHARACTERS = 1 << 20  # of a page, and of one value
MEMORY_KB = 16 << 10
VARIABLES = 64
_SHELL_FUNCTIONS = ("system", "passthru", "shell_exec", "exec")


class _Exit(Exception):
    pass


class _Fatal(Exception):
    pass


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return "Array"
    return "" if value is None or value is False else "1" if value is True else str(value)


def _decoded(text: Any) -> str | None:
    with contextlib.suppress(ValueError):
        return decode(base64.b64decode(encode(_text(text)) + b"=="))
    return None


_PURE: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("e", "htmlspecialchars"), lambda value: html.escape(_text(value))),
    "isset": lambda value: value is not None,
    "empty": lambda value: not value or value == "0",
    "trim": lambda value: _text(value).strip(),
    "base64_decode": _decoded,
    "date": lambda layout: re.sub(
        "[YmdH]", lambda c: time.strftime(f"%{c[0]}"), _text(layout)[:64]
    ),
}


async def run(server: Daemon, path: str, request: Request) -> Response:
    page = _Page(server, path, request)
    try:
        await page.include(path)
    except _Exit:
        pass
    except (_Fatal, RecursionError):
        page.status, page.output = 500, ""
    fields = {"Content-Type": "text/html; charset=UTF-8", "Transfer-Encoding": "chunked"}
    if request.method == "HEAD":
        del fields["Transfer-Encoding"]
    fields |= {"Connection": "keep-alive", **page.fields}
    return Response(page.status, encode(page.output), fields, "Found" * (page.status == 302))


class _Page:
    def __init__(self, server: Daemon, path: str, request: Request) -> None:
        self.server, self.process, self.path = server, server.process, path
        self.status, self.output, self.fields = 200, "", dict[str, str]()
        self.made_kb = 0
        got, posted = (
            dict(urllib.parse.parse_qsl(text[:SOURCE_CHARACTERS], True, errors="surrogateescape"))
            for text in (request.target.partition("?")[2], decode(request.body))
        )
        about = {f"HTTP_{n.upper().replace('-', '_')}": v for n, v in request.fields.items()}
        about |= {"REQUEST_METHOD": request.method, "REQUEST_URI": request.target}
        self.variables: dict[str, Any] = {"$_GET": got, "$_POST": posted, "$_SERVER": about}
        self.variables["$_REQUEST"] = got | posted
        with contextlib.suppress(OSError):
            self.process.files.change_directory(posixpath.dirname(path))

    async def include(self, path: str) -> None:
        if not self.process.files.access(path, os.R_OK):
            raise _Fatal
        outer, self.variables["__DIR__"] = self.variables.get("__DIR__"), posixpath.dirname(path)
        await self._run_source(self.server.text_of(path))
        self.variables["__DIR__"] = outer

    async def _run_source(self, source: str) -> None:
        self.made_kb += len(source := source[:SOURCE_CHARACTERS]) // 32  # what its tree takes
        await self._run_all(Parser(self._held(source)).program())

    async def _run_all(self, nodes: list[Node]) -> None:
        for node in nodes:
            await self._value(node)

    async def _value(self, node: Node) -> Any:
        await self.process.budget.checkpoint()
        match node:
            case "value", value:
                return value
            case "variable", name:
                return self.variables.get(name)
            case "assign", name, source:
                self._assign(name, await self._value(source))
                return self.variables[name]
            case "index", source, key:
                items, name = await self._value(source), _text(await self._value(key))
                if isinstance(items, list):
                    items = {str(number): item for number, item in enumerate(items)}
                return items.get(name) if isinstance(items, dict) else None
            case "operator", operator, left, right:
                return await self._operate(operator, await self._value(left), right)
            case "call", name, arguments:
                return await self._call(name, [await self._value(each) for each in arguments[:16]])
            case "if", condition, then, otherwise:
                await self._run_all(then if await self._value(condition) else otherwise)
            case "foreach", source, name, body:
                items = await self._value(source)
                for item in items if isinstance(items, list) else ():
                    self._assign(name, item)
                    await self._run_all(body)
        return None

    def _assign(self, name: str, value: Any) -> None:
        if name not in self.variables and len(self.variables) >= VARIABLES:
            raise _Fatal
        self.variables[name] = value

    async def _operate(self, operator: str, left: Any, right: Node) -> Any:
        if operator in ("||", "or"):
            return left or await self._value(right)
        if operator in ("&&", "and"):
            return left and await self._value(right)
        if operator == "??":
            return await self._value(right) if left is None else left
        first, second = _text(left), _text(await self._value(right))
        return (
            self._held(first + second)
            if operator == "."
            else (first == second) != (operator[0] == "!")
        )

    def _held(self, text: str) -> str:
        """Count what a script makes as held until its request ends."""
        self.made_kb += len(text) // 1024
        if len(text) > TEXT_CHARACTERS or self.made_kb > MEMORY_KB:
            raise _Fatal
        return text

    async def _call(self, name: str, arguments: list[Any]) -> Any:
        first = arguments[0] if arguments else None
        if name in _PURE:
            value = _PURE[name](first)
            return self._held(value) if isinstance(value, str) else value
        if name == "array":
            return arguments
        if name == "query":
            return await self._query(_text(first), *arguments[1:2])
        if name in _SHELL_FUNCTIONS and first:
            output = Buffer(limit=TEXT_CHARACTERS)
            await self.server.run_shell(_text(first), Buffer(), output)
            text = self._held(decode(output.written))
            self._echo(text * (name in ("system", "passthru")))
            return text if name == "shell_exec" else text.rstrip().rpartition("\n")[2]
        await self._act(name, _text(first))
        return None

    def _echo(self, text: str) -> None:
        if len(self.output) + len(text) > TEXT_CHARACTERS:
            raise _Fatal
        self.output += text

    async def _act(self, name: str, text: str) -> None:
        if name in ("echo", "print", "exit", "die"):
            self._echo(text)
            if name in ("exit", "die"):
                raise _Exit
        elif name in ("require", "include"):
            await self.include(text)
        elif name in ("eval", "assert"):
            await self._run_source(f"<?php {text}")
        elif name == "http_response_code" and re.fullmatch(r"[2-5][0-9]{2}", text):
            self.status = int(text)
        elif name == "header" and (field := re.fullmatch(r"([\w-]{1,64}): *(.{0,1024})", text)):
            self.fields = dict([*self.fields.items(), (field[1].title(), field[2])][-32:])
            self.status = 302 if "Location" in self.fields else self.status
        elif name == "session_start":
            session = base64.b32hexencode(os.urandom(20))[:26].decode().lower()
            self.fields["Set-Cookie"] = f"PHPSESSID={session}; path=/"
            self.fields["Expires"] = "Thu, 19 Nov 1981 08:52:00 GMT"
            self.fields["Cache-Control"] = "no-store, no-cache, must-revalidate"
            self.fields["Pragma"] = "no-cache"

    async def _query(self, sql: str, parameters: Any = ()) -> list[dict[str, str | None]]:
        """Ask MariaDB with the login in the nearest `.env` above the script."""
        parts = self.path.split("/")
        texts = (
            self.server.text_of("/".join([*parts[:n], ".env"]))
            for n in range(len(parts) - 1, 0, -1)
        )
        settings = dict(re.findall(r"(?m)^DB_(\w+)=(.*)", next(filter(None, texts), "")))
        values = iter(parameters if isinstance(parameters, list) else ())
        bound = re.sub(
            r"\?", lambda _: f"unhex('{encode(_text(next(values, ''))).hex()}')", sql[:4096]
        )
        try:
            socket = connect_local(self.process, "mariadb")
        except OSError:
            raise _Fatal from None
        try:
            login = (settings.get(name, "") for name in ("USER", "PASSWORD", "NAME"))
            result = await socket.call(MariaDb.select_for_site, bound, *login)
        except ServerError:
            raise _Fatal from None
        finally:
            socket.release()
        self.made_kb += sum(len(text or "") + 128 for row in result.rows for text in row) // 1024
        self._held("")
        return [
            dict(zip((c.name for c in result.columns), row, strict=True)) for row in result.rows
        ]
