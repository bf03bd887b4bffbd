"""awk's command line and its main loop."""

from operator import length_hint
from time import perf_counter as clock

from shellgames.posix.errors import Failure, Killed, Unsupported
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.languages.awk import gnu
from shellgames.programs.languages.awk.expression_parser import Failures
from shellgames.programs.languages.awk.lexer import unescape
from shellgames.programs.languages.awk.parser import Parser, Script
from shellgames.programs.languages.awk.state import State
from shellgames.programs.languages.awk.statements import Leave, Statements
from shellgames.programs.languages.awk.streams import (
    ASSIGNMENT,
    Reader,
    Streams,
    Writer,
    from_awk,
    to_awk,
)
from shellgames.programs.languages.awk.values import Input, RunError, number
from shellgames.programs.languages.closures import Code, Pace, evaluate
from shellgames.programs.languages.tree import Node
from shellgames.programs.last_resort import Deferred
from shellgames.programs.packages.owners import package_version
from shellgames.programs.registry import program

_UNSTEADY = {"FS", "RS", "NR", "FNR", "FPAT", "FIELDWIDTHS"}  # how records are cut and counted
_LONG_OPTIONS = {"--field-separator": "-F", "--assign": "-v", "--file": "-f", "--source": "-e"}
_HARMLESS = ("-b", "-c", "-M", "-P", "-r", "--bignum", "--posix", "--re-interval", "--traditional")
SCRIPT_CHARACTERS = 1 << 15  # parsing cannot yield


@program("gawk", failure_status=2, hint="", short_name=True, fallback=True, files_only=True)
@program("awk", "mawk", "nawk", failure_status=2, hint="", short_name=True, files_only=True)
async def awk(call: Call) -> int:
    run = _Run(call)
    try:
        return await run.main()
    except (Failure, RunError) as error:
        message = str(error)
        if isinstance(error, RunError):
            name, in_file, overall = map(run.state.setting, ("FILENAME", "FNR", "NR"))
            message = f'run time error: {error}\n\tFILENAME="{name}" FNR={in_file} NR={overall}'
            if run.state.is_gnu:
                place = f"(FILENAME={name} FNR={in_file}) " if name else ""
                message = f"cmd. line:1: {place}fatal: {gnu.reworded(str(error))}"
        await run.streams.settle()
        for each in [*(error.earlier if isinstance(error, Failures) else []), message]:
            call.fail(from_awk(gnu.reworded(each) if run.state.is_gnu else each))
        await run.streams.finish()
        return (isinstance(error, Failure) and error.status) or call.status
    finally:
        run.streams.abandon()


async def _version(call: Call) -> int:
    if call.program == "gawk" and (recording := recorded.run_of(call, ["--version"])):
        return await recorded.play(call, recording)
    version = package_version(call.memory.machine, "mawk").partition("-")[0]
    await call.print("mawk {} {}".format(*version.rsplit(".", 1)))
    return 0


class _Run:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._status = 0
        self.state = State(call, Pace(call.process, self._settle))
        self.streams = Streams(call, self.state, Writer(call.stdout))

    async def _settle(self) -> None:
        await self.streams.settle()

    async def main(self) -> int:
        if self.state.is_gnu and "".join(self._call.arguments[:2]).startswith(("-Wv", "-W v")):
            return await _version(self._call)
        script = await self._read_command_line()
        names = script.assigned(in_main_loop=False) | {*self.state.variables}
        self.state.may_fold = self.state.is_extended and "IGNORECASE" in names
        await self._call.checkpoint()
        assigns_fields = "NF" in script.assigned(in_main_loop=False)
        compiler = Statements(self.state, self.streams, assigns_fields=assigns_fields)
        compiler.define(script.functions)
        begin, rules, end = (
            compiler.statement(Node("block", "", each))
            for each in (script.begin, script.rules, script.end)
        )
        if await self._section(begin) and (script.rules or script.end):
            await self._section(Code(lambda: self._records(script, rules), waits=True))
        await self._section(end)
        await self.streams.finish()
        return self._status

    async def _section(self, code: Code) -> bool:
        """Return False if the script exits."""
        try:
            await evaluate(code)
        except Leave as leave:
            self._status = self._status if leave.status is None else leave.status
            return False
        return True

    async def _records(self, script: Script, rules: Code) -> None:
        state, streams, pace = self.state, self.streams, self.state.pace
        steady = not script.assigned(in_main_loop=True) & _UNSTEADY
        counts = any(
            node.kind == "getline" or (node.kind == "variable" and node.text in ("NR", "FNR"))
            for node in script.nodes(in_main_loop=True)
        )
        while True:
            try:
                if steady and (reader := streams.main) and (size := self._pending(reader)):
                    await self._batch(reader, size, rules, counts=counts)
                if (record := await streams.next_record()) is None:
                    return
                self._count(1)
                state.set_record(record)
                await evaluate(rules)
            except Leave as leave:
                if leave.keyword == "exit":
                    raise
                if leave.keyword == "nextfile":
                    streams.skip_file()
            if pace.due():
                await pace.pause()

    @staticmethod
    def _pending(reader: Reader) -> int:
        return length_hint(reader.pending) or reader.cut_records()

    def _count(self, records: int) -> None:
        for name in ("NR", "FNR"):
            counter = self.state.variables[name]
            counter.value = number(counter.value) + records

    async def _batch(self, reader: Reader, size: int, rules: Code, *, counts: bool) -> None:
        """This is the hot loop. It leaves NR for later unless the rules look at it."""
        state, pace, pending, (run, waits) = self.state, self.state.pace, reader.pending, rules
        overall, in_file = state.variables["NR"], state.variables["FNR"]
        try:
            for state.line in pending:
                state.parts = None
                if counts:
                    overall.value += 1.0  # type: ignore[operator]
                    in_file.value += 1.0  # type: ignore[operator]
                if waits:
                    await run()
                else:
                    run()
                if clock() > pace.deadline:
                    await pace.pause()
        finally:
            self._count(0 if counts else size - length_hint(pending))

    async def _read_command_line(self) -> Script:
        words = [to_awk(each) for each in self._call.arguments]
        if "".join(words[:2]).startswith(("-Wv", "-W v")):
            raise Deferred(_version)
        paths, texts = self._take_options(words)
        if not (paths or texts or words):
            raise Unsupported("")
        source = "".join(f"{each}\n" for each in texts) if paths or texts else words.pop(0)
        for path in paths:
            try:
                source += (await self._call.read_file(from_awk(path))).decode("latin-1")
            except OSError as error:
                if self.state.is_gnu:
                    problem = f"cannot open source file `{path}' for reading: {error.strerror}"
                    raise Failure(f"fatal: {problem}") from None
                raise Failure(f"cannot open {path} ({error.strerror})") from None
            self._call.require_memory(len(source))
        if len(source) > SCRIPT_CHARACTERS:
            raise Killed
        variables = self.state.variables
        variables["ARGC"].value = float(len(words) + 1)
        arguments = enumerate([self._call.name, *words])
        variables["ARGV"].array.update((str(index), Input(each)) for index, each in arguments)
        environment = variables["ENVIRON"].array
        environment.update((to_awk(k), Input(to_awk(v))) for k, v in self._call.environ.items())
        environment.keyed_by_text = True
        origin = f"{paths[0]}: " if paths else ""
        return Parser(source.removesuffix("\n") + "\n", origin, gnu=self.state.is_extended).parse()

    def _refuse_or_ignore(self, option: str) -> None:
        if option.startswith(tuple("deruh")):
            raise Unsupported(f"vacuous option: -W {option}")
        self._call.warn(f"vacuous option: -W {from_awk(option)}")

    def _take_options(self, words: list[str]) -> tuple[list[str], list[str]]:
        """Apply and remove the options, and return the files and the texts of the script."""
        paths: list[str] = []
        texts: list[str] = []
        extended = self.state.is_extended
        while words and words[0].startswith("-") and words[0] != "-":
            word = words.pop(0)
            if word == "--":
                break
            name, _, attached = word.partition("=")
            if extended and word in _HARMLESS:
                continue
            word = _LONG_OPTIONS[name] + attached if extended and name in _LONG_OPTIONS else word
            if word[1] not in "FvfW" + "e" * extended:
                raise Failure(f"not an option: {word}")
            if len(word) == 2 and not words:
                raise Failure(f"option {word} lacks argument")
            value = word[2:] or words.pop(0)
            if word[1] in "fe":
                (paths if word[1] == "f" else texts).append(value)
            elif word[1] == "F":
                self.state.variables["FS"].value = unescape(value)
            elif word[1] == "W":
                if not value.startswith(("i", "p", "s")):
                    self._refuse_or_ignore(value)
            elif assignment := ASSIGNMENT.fullmatch(value):
                self.state.variables[assignment[1]].value = Input(unescape(assignment[2]))
            else:
                raise Failure(f"improper assignment: -v {value}")
        return paths, texts
