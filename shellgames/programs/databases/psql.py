"""`psql`, at a terminal and in batches."""

import re
import time

from shellgames.databases.postgresql import POSTGRESQL
from shellgames.databases.sql.engine import DATA_BYTES
from shellgames.databases.sql.results import Result, ServerError
from shellgames.databases.sql.scanning import Splitter, statements_of
from shellgames.kernel.streams import Buffer, Stream
from shellgames.memory.files import WRITE_FLAGS
from shellgames.posix.errors import Failure
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.databases import clients, psql_connecting
from shellgames.programs.databases.postgresql_server import PostgreSql
from shellgames.programs.databases.psql_connecting import ConnectionFailed, Link
from shellgames.programs.databases.psql_tables import Style, laid_out
from shellgames.programs.databases.sql_server import WantsInput
from shellgames.programs.registry import program

_TLS = "SSL connection (protocol: TLSv1.3, cipher: TLS_AES_256_GCM_SHA384, compression: off)\n"
_IGNORED = ("restrict", "unrestrict", "pset", "set", "unset", "encoding", "r", "?", "h")


class _Quit(Exception):
    pass


@program(
    "psql",
    options=f"{psql_connecting.OPTIONS} c|command= f|file= l|list A|no-align t|tuples-only csv "
    "x|expanded F|field-separator= q|quiet v|set|variable= o|output= X|no-psqlrc P|pset= "
    "1|single-transaction n|no-readline e|echo-queries a|echo-all b|echo-errors",
    lacks="V ? H|html",
    hint='psql: hint: Try "psql --help" for more information.\n',
    short_name=True,
)
async def psql(call: Call) -> int:
    database, user = (*call.operands, None, None)[:2]
    target = psql_connecting.target_of(
        call, database or ("postgres" if "l" in call.options else None), user
    )
    try:
        client = _Client(call, await psql_connecting.log_in(call, target))
    except ConnectionFailed as failure:
        raise Failure(f"error: {failure}", 2) from None
    try:
        await client.run()
    except _Quit:
        pass
    finally:
        client.link.socket.release()
        client.output.release()
    return call.status


class _Client:
    def __init__(self, call: Call, link: Link) -> None:
        self.call, self.link, options = call, link, call.options
        layout = {"A": "unaligned", "csv": "csv"}.get(options.last_of("A", "csv") or "", "aligned")
        self.style = Style(layout, "x" in options, "t" in options, options.get("F", "|"))
        self.output = call.stdout.hold()
        self.actions = [each for each in options.given if each[0] in ("c", "f")]
        self.actions += [("c", "\\l")] * ("l" in options)
        self.is_interactive = (
            not self.actions and call.stdin.is_terminal and call.stdout.is_terminal
        )
        self.stops = any(re.match("ON_ERROR_STOP=(1|on|true)", each) for each in options.all("v"))
        self.is_timed = False
        self.depth = 0
        self.place = ""  # what an error in a script starts with

    async def run(self) -> None:
        call = self.call
        if path := call.options.get("o"):
            await self._redirect(path)
        for kind, argument in self.actions:
            call.status = 0
            if kind == "f":
                await self._include(argument)
            elif argument.startswith("\\"):
                await self._command(argument, call.stdin)
            else:
                for sql in filter(None, statements_of(argument, POSTGRESQL.syntax)):
                    if not call.status:
                        await self._query(sql, call.stdin)
        if self.is_interactive:
            tls = _TLS * bool(self.link.socket.port)
            await self._tell(f'psql ({self.link.welcome.version})\n{tls}Type "help" for help.\n')
            await clients.surviving_interrupts(
                call, lambda: self._read(call.stdin), call.checkpoint
            )
            await call.print("\\q")
        elif not self.actions:
            await self._read(call.stdin)

    async def _read(self, stream: Stream, name: str = "") -> None:
        splitter = Splitter(POSTGRESQL.syntax)
        while True:
            prompt = await self._prompt(splitter) if stream.is_terminal else ""
            if (line := await clients.next_line(self.call, stream, prompt)) is None:
                break
            if stream.is_terminal and line.strip():
                clients.remember(self.call, ".psql_history", line)
                if not splitter.size and line.strip("; ") in ("exit", "quit"):
                    self.call.status = 0
                    raise _Quit
            for piece in splitter.feed(line):
                self.place = f"psql:{name}:{splitter.line}: " * bool(name)
                if piece.ending == ";":
                    await self._query(piece.text, stream, ";")
                elif piece.ending in ("\\g", "\\gx"):
                    await self._query(splitter.finish().text, stream)
                else:
                    await self._command(piece.ending, stream)
        if not stream.is_terminal:
            await self._query(splitter.finish().text, stream)
        self.call.status, self.place = 0, ""

    async def _prompt(self, splitter: Splitter) -> str:
        _, transaction = await self.link.socket.call(PostgreSql.state)
        state = splitter.inside[-1:] or (
            "(" if splitter.depth > 0 else "-" if splitter.size else "="
        )
        mark = "#" if self.link.welcome.is_superuser else ">"
        return f"{self.link.target.dbname}{state}{transaction}{mark} "

    async def _include(self, path: str) -> None:
        try:
            stream = await self.call.open_input(path)
        except OSError as error:
            self._fail(f"{'' if self.is_interactive else 'psql: error: '}{path}: {error.strerror}")
            return
        self.depth += 1
        try:
            if self.depth <= clients.NESTED_SCRIPTS:
                await self._read(stream, "<stdin>" if path == "-" else path)
        finally:
            self.depth -= 1
            stream.release()

    async def _command(self, line: str, source: Stream) -> None:
        name, _, rest = re.sub(r"^\\!", r"\\! ", line)[1:].partition(" ")
        name, rest = name.rstrip(";"), rest.strip()
        if name in ("q", "quit"):
            self.call.status = 0
            raise _Quit
        if name == "!":
            await clients.run_shell(self.call, rest)
        elif name in ("c", "connect"):
            await self._reconnect(*rest.rstrip(";").replace('"', "").split()[:2])
        elif name in ("i", "include", "ir"):
            await self._include(rest)
        elif name in ("x", "t", "a", "timing"):
            await self._toggle(name, rest)
        elif name == "echo":
            await self.call.print(rest.strip("'"))
        elif name == "o":
            await self._redirect(rest)
        elif name == "conninfo":
            await self._describe_connection()
        elif name == "copy":
            await self._copy(rest, source)
        elif re.fullmatch(r"(l|list|d[tisvmugnfx]*)S?\+?", name):
            await self._query(f"\\{name} {rest}".strip(), source)
        elif name not in _IGNORED:
            self._fail(f"invalid command \\{name}" + "\nTry \\? for help." * self.is_interactive)

    async def _toggle(self, name: str, word: str) -> None:
        style = self.style
        was = {"x": style.expanded, "t": style.bare, "timing": self.is_timed}.get(name, False)
        is_on = word in ("on", "true") if word else not was
        state = "on" if is_on else "off"
        if name == "x":
            style.expanded = is_on
            await self._tell(f"Expanded display is {state}.")
        elif name == "t":
            style.bare = is_on
            await self._tell(f"Tuples only is {state}.")
        elif name == "timing":
            self.is_timed = is_on
            await self._tell(f"Timing is {state}.")
        else:
            style.format = "unaligned" if style.format == "aligned" else "aligned"
            await self._tell(f"Output format is {style.format}.")

    async def _redirect(self, path: str) -> None:
        try:
            output = (
                await self.call.process.open(path, WRITE_FLAGS) if path else self.call.stdout.hold()
            )
        except OSError as error:
            self._fail(f"{path}: {error.strerror}")
            return
        self.output.release()
        self.output = output

    async def _reconnect(self, database: str = "", user: str = "") -> None:
        old = self.link.target
        target = old._replace(dbname=database or old.dbname, user=user or old.user)
        try:
            link = await psql_connecting.log_in(self.call, target)
        except ConnectionFailed as failure:
            kept = f"{failure}\nPrevious connection kept"
            self._fail(kept if self.is_interactive else f"\\connect: {failure}")
            return
        self.link.socket.release()
        self.link = link
        await self._tell(
            f'You are now connected to database "{target.dbname}" as user "{target.user}".'
        )

    async def _describe_connection(self) -> None:
        socket, target, _ = self.link
        address = f' (address "{socket.address}")' * (socket.address != target.host)
        way = (
            f'on host "{target.host}"{address}' if socket.port else f'via socket in "{target.host}"'
        )
        who = f'database "{target.dbname}" as user "{target.user}"'
        await self.call.write(f'You are connected to {who} {way} at port "{target.port}".\n')
        await self.call.write(_TLS * bool(socket.port))

    async def _copy(self, text: str, source: Stream) -> None:
        """`\\copy` is COPY through the client, to or from a file of the client's."""
        parts = re.fullmatch(
            r"(?is)(\(.*\)|[^(]*?(?:\([^)]*\))?) ?\b(to|from) ('[^']*'|\S+)(.*)", text[:8192]
        )
        if not parts:
            self._fail("\\copy: parse error at end of line")
            return
        path, reads = parts[3].strip("'"), parts[2].lower() == "from"
        sql = f"copy {parts[1]} {parts[2]} {'stdin' if reads else 'stdout'}{parts[4].rstrip(';')}"
        if path.lower() in ("stdin", "stdout"):
            await self._query(sql, source)
            return
        try:
            if reads:
                await self._query(sql, Buffer(await self.call.read_file(path)))
                return
            self.call.files.open(path, WRITE_FLAGS)
            if result := await self._execute(sql, source):
                self.call.files.write(path, result.output[1] if result.output else b"")
                await self._tell(result.tag)
        except OSError as error:
            self._fail(f"{path}: {error.strerror}")

    async def _query(self, sql: str, source: Stream, ending: str = "") -> None:
        started = time.perf_counter()
        if not sql or not (result := await self._execute(sql, source, ending)):
            return
        if result.remark:
            self.call.write_error(f"{self.place}NOTICE:  {result.remark}\n")
        if result.output:
            await self.output.write(result.output[1])
        elif result.columns:
            for text in laid_out(result, self.style):
                await self.output.write(encode(text))
                await self.call.checkpoint()
        elif result.title:
            self.call.write_error(f"{result.title}\n")
            self.call.status = int(result.affected < 0)
        if result.tag and not result.output:
            await self._tell(result.tag)
        if self.is_timed:
            await self.call.print(f"Time: {(time.perf_counter() - started) * 1000:.3f} ms")

    async def _execute(self, sql: str, source: Stream, ending: str = "") -> Result | None:
        try:
            try:
                return await self.link.socket.call(PostgreSql.execute, sql)
            except WantsInput:
                return await self.link.socket.call(
                    PostgreSql.execute, sql, await self._rows(source)
                )
        except ServerError as error:
            message = (
                error.message.replace("end of input", 'or near ";"') if ending else error.message
            )
            first, newline, more = message.partition("\n")
            pointer = _pointer(sql + ending, error.position)
            self._fail(f"{error.code}:  {first}{pointer}{newline}{more}")
            return None

    async def _rows(self, source: Stream) -> bytes:
        rows = bytearray()
        while (line := await clients.next_line(self.call, source, ">> ")) not in (None, "\\."):
            if len(rows) <= DATA_BYTES:  # the server refuses that much
                rows += encode(f"{line}\n")
        return bytes(rows)

    async def _tell(self, text: str) -> None:
        if "q" not in self.call.options:
            await self.call.print(text)

    def _fail(self, message: str) -> None:
        self.call.write_error(f"{self.place}{message}\n")
        self.call.status = 1
        if self.stops and not self.is_interactive:
            self.call.status = 3 if self.depth or not self.actions else 1
            raise _Quit


def _pointer(sql: str, position: int | None) -> str:
    if position is None:
        return ""
    start = sql.rfind("\n", 0, position) + 1
    label, line = f"LINE {sql.count(chr(10), 0, start) + 1}: ", sql[start:].partition("\n")[0]
    column = position - start
    if len(line) > 60:
        cut = max(0, min(column + 10, len(line)) - 60)
        label, column = label + "..." * bool(cut), column - cut
        line = line[cut : cut + 60] + "..." * (cut + 60 < len(line))
    return f"\n{label}{line}\n{' ' * (len(label) + column)}^"
