"""`mysql`, at a terminal and in batches."""

import re
import time
from collections.abc import Iterator

from shellgames.databases.mariadb import MARIADB
from shellgames.databases.mariadb.system import SOCKET_PATH
from shellgames.databases.sql.results import Result, ServerError
from shellgames.databases.sql.scanning import Piece, Splitter
from shellgames.kernel.streams import Buffer, Stream
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.databases import clients, mysql_connecting, mysql_tables
from shellgames.programs.databases.mariadb_server import MariaDb
from shellgames.programs.databases.mysql_connecting import Link, error_line
from shellgames.programs.databases.sql_server import WantsInput
from shellgames.programs.registry import program

_GRAMMAR = mysql_connecting.grammar(
    "e|execute= D|database= B|batch N|skip-column-names s|silent r|raw t|table E|vertical H|html "
    "X|xml A|no-auto-rehash skip-auto-rehash auto-rehash n|unbuffered q|quick c|comments "
    "column-names local-infile=? binary-mode show-warnings w|wait pager=? L|skip-line-numbers"
)
_COMMANDS = {
    "quit": "q",
    "exit": "q",
    "use": "u",
    "connect": "u",
    "system": "!",
    "source": ".",
    "status": "s",
    "help": "h",
    "?": "h",
    "delimiter": "d",
    "clear": "c",
    "pager": "P",
}
_WELCOME = """Welcome to the MariaDB monitor.  Commands end with ; or \\g.
Your MariaDB connection id is {number}
Server version: {version} Debian 12

Copyright (c) 2000, 2018, Oracle, MariaDB Corporation Ab and others.

Type 'help;' or '\\h' for help. Type '\\c' to clear the current input statement.

"""
_READING_TABLES = (
    "Reading table information for completion of table and column names\n"
    "You can turn off this feature to get a quicker startup with -A\n\n"
)
_RULE = "-" * 14


class _Quit(Exception):
    pass


@program("mysql", "mariadb")
async def mysql(call: Call) -> int:
    mysql_connecting.parse(call, _GRAMMAR)
    database = call.operands[0] if call.operands else call.options.get("D")
    try:
        async with mysql_connecting.connected(call, database) as link:
            await _Monitor(call, link).run()
    except ServerError as error:
        call.write_error(error_line(error))
        return 1
    return call.status


class _Monitor:
    def __init__(self, call: Call, link: Link) -> None:
        self.call, self.link, self.options = call, link, call.options
        self.socket = link.socket
        is_batch = "B" in self.options or not (call.stdin.is_terminal and call.stdout.is_terminal)
        self.is_interactive = not (is_batch or "e" in self.options)
        self.verbosity = len(self.options.all("v"))
        self.boxes = (
            "t" in self.options or self.verbosity > 2 or not (is_batch or "s" in self.options)
        )
        self.reports = self.verbosity > 1 or (self.is_interactive and "s" not in self.options)
        self.depth = 0

    async def run(self) -> None:
        call = self.call
        try:
            if self.is_interactive:
                client, _ = await self.socket.call(MariaDb.state)
                await self._announce_tables()
                if self.reports:
                    await call.write(
                        _WELCOME.format(number=client.number, version=self.link.version)
                    )
                await clients.surviving_interrupts(
                    call, lambda: self._read(call.stdin), call.checkpoint
                )
            else:
                script = " ".join(self.options.all("e"))
                await self._read(Buffer(encode(script)) if "e" in self.options else call.stdin)
        except _Quit:
            pass
        if self.reports:
            await call.print("Bye")

    async def _read(self, stream: Stream) -> None:
        splitter = Splitter(MARIADB.syntax)
        while True:
            prompt = await self._prompt(splitter) if stream.is_terminal else ""
            if (line := await clients.next_line(self.call, stream, prompt)) is None:
                break
            if (
                stream.is_terminal
                and line.strip()
                and not re.search("(?i)password|identified", line)
            ):
                clients.remember(self.call, ".mysql_history", line.replace(" ", "\\040"))
            word, _, rest = line.strip().partition(" ")
            if (
                not splitter.size
                and word.lower() in _COMMANDS
                and (";" not in rest or word.lower() in ("delimiter", "system"))
            ):
                splitter.line += 1
                await self._command(splitter, _COMMANDS[word.lower()], rest.strip())
                continue
            for piece in splitter.feed(line):
                await self._take(splitter, piece)
        if (last := splitter.finish()).text and not stream.is_terminal:
            await self._take(splitter, last)

    async def _prompt(self, splitter: Splitter) -> str:
        if splitter.size:
            return f"{splitter.inside or '-':>5}> "
        client, _ = await self.socket.call(MariaDb.state)
        return f"MariaDB [{client.database or '(none)'}]> "

    async def _take(self, splitter: Splitter, piece: Piece) -> None:
        word, _, rest = piece.text.partition(" ")
        if piece.ending not in (";", "\\g", "\\G"):
            await self._command(splitter, piece.ending[1:2], piece.ending[2:].strip())
        elif word.lower() in _COMMANDS:
            await self._command(splitter, _COMMANDS[word.lower()], rest.strip())
        elif piece.text:
            await self._query(piece)
        elif self.is_interactive:
            await self.call.print("ERROR: No query specified", "")

    async def _command(self, splitter: Splitter, letter: str, argument: str) -> None:
        line, bare = splitter.line, argument.rstrip(";").strip()
        if letter == "q":
            raise _Quit
        if letter == "!":
            await clients.run_shell(self.call, argument)
        elif letter == "u":
            await self._use(bare, line)
        elif letter == ".":
            await self._source(bare, line)
        elif letter == "d":
            splitter.delimiter = argument[:16] or ";"
        elif letter == "s":
            await self._status()
        elif letter in ("h", "?"):
            await self.call.print(
                "",
                "Nothing found",
                "Please try to run 'help contents' for a list of all accessible topics",
                "",
            )
        elif letter not in ("c", "P", "W", "w"):
            self._fail(f"ERROR{self._place(line)}: Unknown command '\\{letter}'.\n")

    async def _use(self, name: str, line: int) -> None:
        try:
            await self.socket.call(MariaDb.execute, f"use `{name.strip('`')}`")
        except ServerError as error:
            self._fail(error_line(error, self._place(line)))
        else:
            if self.is_interactive:
                await self._announce_tables()
                await self.call.print("Database changed")

    async def _announce_tables(self) -> None:
        if not {"A", "skip-auto-rehash"} & {name for name, _ in self.options.given}:
            await self.call.write(_READING_TABLES * await self.socket.call(MariaDb.has_tables))

    async def _source(self, path: str, line: int) -> None:
        try:
            stream = await self.call.process.open(path)
        except OSError as error:
            problem = f"Failed to open file '{path}', error: {error.errno}"
            self._fail(f"ERROR{self._place(line)}: {problem}\n")
            return
        self.depth += 1
        try:
            if self.depth <= clients.NESTED_SCRIPTS:
                await self._read(stream)
        finally:
            self.depth -= 1
            stream.release()

    async def _status(self) -> None:
        client, _ = await self.socket.call(MariaDb.state)
        status = await self.socket.call(MariaDb.status)
        release = "-".join(self.link.version.split("-")[:2])
        place = (
            f"TCP port:\t\t{self.socket.port}"
            if self.socket.port
            else f"UNIX socket:\t\t{SOCKET_PATH}"
        )
        await self.call.write(
            f"{_RULE}\n{self.call.name}  Ver 15.1 Distrib {release}, for debian-linux-gnu (x86_64) "
            f"using  EditLine wrapper\n\nConnection id:\t\t{client.number}\n"
            f"Current database:\t{client.database or ''}\n"
            f"Current user:\t\t{client.user}@{client.peer}\n"
            "SSL:\t\t\tNot in use\nCurrent pager:\t\tstdout\nUsing outfile:\t\t''\n"
            f"Using delimiter:\t;\nServer:\t\t\tMariaDB\nServer version:\t\t{self.link.version} "
            f"Debian 12\nProtocol version:\t10\nConnection:\t\t{self.link.description}\n"
            "Server characterset:\tutf8mb4\nDb     characterset:\tutf8mb4\n"
            f"Client characterset:\tutf8mb3\nConn.  characterset:\tutf8mb3\n{place}\n"
            f"Uptime:\t\t\t{mysql_connecting.uptime_text(status['Uptime'])}\n\n"
            f"{mysql_connecting.summary(status)}\n{_RULE}\n\n"
        )

    async def _query(self, piece: Piece) -> None:
        echo, started = f"{_RULE}\n{piece.text}\n{_RULE}\n\n", time.perf_counter()
        if self.verbosity:
            await self.call.write(echo)
        try:
            result = await self._execute(piece.text)
        except ServerError as error:
            if not (self.verbosity or self.is_interactive or error.code.startswith("1141")):
                self.call.write_error(echo)
            self._fail(error_line(error, self._place(piece.line)))
            return
        took = f"({time.perf_counter() - started:.3f} sec)"
        for text in self._laid_out(result, piece) if result.rows else ():
            await self.call.write(text)
        if self.reports:
            count = len(result.rows) if result.columns else result.affected
            rows = f"{count} row{'s' * (count != 1)}"
            found = f"{rows} in set" if count else "Empty set"
            outcome = found if result.columns else f"Query OK, {rows} affected"
            await self.call.print(f"{outcome} {took}", *filter(None, [result.remark]), "")

    async def _execute(self, sql: str) -> Result:
        try:
            return await self.socket.call(MariaDb.execute, sql)
        except WantsInput as wanted:
            try:
                content = await self.call.read_file(path := wanted.args[0])
            except OSError as error:
                raise ServerError(
                    f"File '{path}' not found (Errcode: {error.errno})", "2/HY000"
                ) from None
            return await self.socket.call(MariaDb.execute, sql, content)

    def _laid_out(self, result: Result, piece: Piece) -> Iterator[str]:
        options = self.options
        headed = "N" not in options
        if "H" in options:
            return mysql_tables.as_html(result, headed=headed)
        if "X" in options:
            return mysql_tables.as_xml(result, piece.text)
        if "E" in options or piece.ending == "\\G":
            return mysql_tables.vertical(result, headed=headed)
        if self.boxes:
            return mysql_tables.boxed(result, headed=headed)
        is_silent = "s" in options and not self.is_interactive
        return mysql_tables.tabbed(result, headed=headed and not is_silent, raw="r" in options)

    def _place(self, line: int) -> str:
        return "" if self.is_interactive else f" at line {line}"

    def _fail(self, message: str) -> None:
        self.call.write_error(message)
        if not (self.is_interactive or "f" in self.options):
            self.call.status = 1
            raise _Quit
