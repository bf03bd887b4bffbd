"""The primaries of find that do something: print, delete, or run a command."""

import copy

from shellgames.kernel.process import Signalled
from shellgames.kernel.streams import Device, Stream
from shellgames.posix.errors import Failure
from shellgames.posix.quoting import curly
from shellgames.posix.text import encode
from shellgames.programs.files.common import confirm, directory_name
from shellgames.programs.files.find.printing import LongListing, Text, formatter, masked
from shellgames.programs.files.find.state import Action, Quit, Search
from shellgames.programs.files.walking import Entry

COMMAND_BYTES = 128 << 10
PRINTERS = {  # how many arguments each takes
    "-print": 0,
    "-print0": 0,
    "-ls": 0,
    "-printf": 1,
    "-fprint": 1,
    "-fprint0": 1,
    "-fls": 1,
    "-fprintf": 2,
}
RUNNERS = ("-exec", "-execdir", "-ok", "-okdir")


async def printer(search: Search, name: str, arguments: list[str]) -> Action:
    stream = await search.output(arguments[0]) if name.startswith("-f") else search.call.stdout
    shown = masked if stream.is_terminal else str
    text: Text
    if name.endswith("printf"):
        text = formatter(search, arguments[-1], terminal=stream.is_terminal)
    elif name.endswith("ls"):
        text = LongListing(search)
    elif name.endswith("0"):
        text = "{0.path}\0".format
    else:

        def text(entry: Entry, /) -> str:
            return shown(entry.path) + "\n"

    async def write(entry: Entry) -> bool:
        await stream.write(encode(text(entry)))
        return True

    return write


async def prune(entry: Entry) -> bool:
    entry.pruned = True
    return True


async def stop(entry: Entry) -> bool:
    raise Quit


async def delete(search: Search, entry: Entry) -> bool:
    files = search.call.files
    try:
        if entry.path != ".":
            is_directory = files.lstat(entry.path).is_directory
            (files.remove_directory if is_directory else files.unlink)(entry.path)
    except OSError as error:
        search.call.fail(f"cannot delete {curly(entry.path)}: {error.strerror}")
        return False
    return True


class Runner:
    """-exec and its kin. It takes its command, up to `;` or `{} +`, from a stack of words."""

    def __init__(self, search: Search, name: str, pending: list[str]) -> None:
        self._call = search.call
        self._asks, self._local = name.startswith("-ok"), name.endswith("dir")
        self._words: list[str] = []
        self._gathers = False
        while pending and pending[-1] != ";" and not self._gathers:
            word = pending.pop()
            self._gathers = word == "+" and not self._asks and "{}" in "".join(self._words[-1:])
            self._words.append(word)
        if not self._gathers and not pending:
            raise Failure(f"missing argument to `{name}'")
        if self._gathers:
            self._check_gathering(name)
            search.batches.append(self._flush)
        elif pending.pop() and not self._words:
            raise Failure(f"invalid argument `;' to `{name}'")
        self._batch: list[str] = []
        self._batch_bytes = 0
        self._directory = "."

    def _check_gathering(self, name: str) -> None:
        *self._words, last, _ = self._words
        if any("{}" in word for word in self._words):
            raise Failure(f"Only one instance of {{}} is supported with {name} ... +")
        if last != "{}":
            rule = f"In {curly(name + ' ... {} +')} the ‘{{}}’ must appear by itself"
            raise Failure(f"{rule}, but you specified {curly(last)}")

    async def __call__(self, entry: Entry) -> bool:
        directory, path = ".", entry.path
        if self._local and entry.name != "/":
            directory, path = directory_name(path), f"./{entry.name}{'/' * path.endswith('/')}"
        if self._gathers:
            if directory != self._directory or self._batch_bytes + len(path) > COMMAND_BYTES:
                await self._flush()
            self._directory = directory
            self._batch.append(path)
            self._batch_bytes += len(path) + 1
            return True
        question = f"< {self._words[0]} ... {entry.path} > ? "
        if self._asks and not await confirm(self._call, question):
            return False
        self._call.require_memory(sum(word.count("{}") for word in self._words) * len(path))
        return await self._run([word.replace("{}", path) for word in self._words], directory)

    async def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        if batch and not await self._run(self._words + batch, self._directory):
            self._call.status = 1

    async def _run(self, argv: list[str], directory: str) -> bool:
        call, process = self._call, self._call.process
        descriptors: dict[int, Stream] = {0: Device()} if self._asks else {}
        process.files = copy.copy(call.files)  # the child starts where this copy is
        try:
            if self._local:
                process.files.change_directory(directory)
            status = await process.run(argv, descriptors=descriptors)
        except OSError as error:
            reason = "Permission denied" if isinstance(error, IsADirectoryError) else error.strerror
            call.warn(f"{curly(argv[0])}: {reason}")
            return False
        finally:
            process.files = call.files
        if isinstance(status, Signalled):
            call.fail(f"{curly(argv[0])} terminated by signal {status - 128}")
        return status == 0
