"""sftp, the client."""

import contextlib
import posixpath
import re
import shlex
import stat
from collections.abc import Iterator

from shellgames.kernel.streams import Stream
from shellgames.kernel.terminal import Terminal
from shellgames.posix.errors import UsageError
from shellgames.posix.options import Options
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.network.ssh import report
from shellgames.programs.network.ssh_client import SSH_FAILURE
from shellgames.programs.network.ssh_config import SshConfig, SshError, parse_bsd
from shellgames.programs.registry import program
from shellgames.programs.transfer.copying import Copier, expand
from shellgames.programs.transfer.sides import LocalSide, RemoteSide, Side, remote_side

LINE_CHARACTERS = 2048
_ALIASES = {"chdir": "cd", "dir": "ls", "mget": "get", "mput": "put", "lchdir": "lcd"}
_FEWEST_PATHS = {"get": 1, "put": 1, "mkdir": 1, "rm": 1, "rmdir": 1, "rename": 2, "chmod": 2}


class _Refusal(Exception):
    """Ends one command."""


@program("sftp")
async def sftp(call: Call) -> int:
    call.options, words = parse_bsd(call, call.arguments, "46AaCfNpqrv", "BbcDFiJloPRSsX")
    if not words:
        raise UsageError("")
    destination, _, path = words[0].partition(":")
    batch = call.options.get("b")
    options = Options([*call.options.given, *[("o", "BatchMode=yes")] * bool(batch)])
    try:
        async with (
            call.reading(batch or "-") as commands,
            remote_side(call, SshConfig(call, destination, options, "P")) as remote,
        ):
            client = _Client(call, remote, await remote.real_path("."), is_quiet=bool(batch))
            if not (batch or "q" in options):
                call.write_error(f"Connected to {destination.rpartition('@')[2]}.\n")
            if path and not await remote.is_directory(path):
                return int(not await client.perform(shlex.join(["get", path, *words[1:2]])))
            if path:
                await client.do_cd([path], "")
                await client.say(f"Changing to: {client.directory}")
            return await client.converse(commands)
    except SshError as error:
        report(call, None, error)
    except ConnectionError:
        pass
    call.write_error("Connection closed.  \nConnection closed\r\n")
    return SSH_FAILURE


class _Client:
    """The command NAME is the method `do_NAME`, which takes paths and one-letter flags."""

    def __init__(self, call: Call, remote: RemoteSide, home: str, *, is_quiet: bool) -> None:
        self.directory = self._home = home
        self._call, self._remote, self._is_batch = call, remote, is_quiet
        self._copier = Copier(call, "", call.options)

    async def say(self, line: str) -> None:
        if not self._is_batch:
            await self._call.print(line)

    async def converse(self, commands: Stream) -> int:
        while (line := await self._next_line(commands)) is not None:
            marks, command = re.findall(r"\s*([-@]*)(.*)", line)[0]
            if not commands.is_terminal and "@" not in marks:
                await self._call.print(f"sftp> {line}")
            if command.strip().lower() in ("bye", "exit", "quit"):
                break
            if not await self.perform(command) and self._is_batch and "-" not in marks:
                return 1
        return 0

    async def _next_line(self, commands: Stream) -> str | None:
        if isinstance(commands, Terminal):
            return await commands.ask("sftp> ", "sftp")
        line = await commands.readline()
        return decode(line[:LINE_CHARACTERS]).rstrip("\n") if line else None

    async def perform(self, line: str) -> bool:
        await self._call.checkpoint()
        self._copier.has_failed = False
        if local := re.match(r"!(.*)|l(ls\b.*)", line):
            return not await self._call.process.run(["sh", "-c", local[1] or local[2] or ":"])
        try:
            name, *words = shlex.split(line[:LINE_CHARACTERS], comments=True) or ["none"]
            name = _ALIASES.get(name.lower(), name.lower())
            flags = "".join(word for word in words if word.startswith("-"))
            paths = [word for word in words if not word.startswith("-")]
            if len(paths) < _FEWEST_PATHS.get(name, 0):
                raise _Refusal(f"You must specify at least one path after a {name} command.")
            if name != "none":
                await getattr(self, f"do_{name}", self._refuse)(paths, flags)
        except ValueError:
            self._copier.complain("Unterminated quoted argument")
        except _Refusal as refusal:
            self._copier.complain(str(refusal))
        return not self._copier.has_failed

    async def _refuse(self, paths: list[str], flags: str) -> None:
        raise _Refusal("Invalid command.")

    def _absolute(self, path: str) -> str:
        return posixpath.join(self.directory, path)

    @contextlib.contextmanager
    def _refusing(self, subject: str) -> Iterator[None]:
        try:
            yield
        except ConnectionError:
            raise
        except OSError as error:
            raise _Refusal(f"{subject}: {error.strerror}") from None

    async def do_version(self, paths: list[str], flags: str) -> None:
        await self._call.print("SFTP protocol version 3")

    async def do_pwd(self, paths: list[str], flags: str) -> None:
        await self._call.print(f"Remote working directory: {self.directory}")

    async def do_lpwd(self, paths: list[str], flags: str) -> None:
        await self._call.print(f"Local working directory: {self._call.files.cwd}")

    async def do_cd(self, paths: list[str], flags: str) -> None:
        with self._refusing("stat remote"):
            path = await self._remote.real_path(self._absolute([*paths, self._home][0]))
            if not stat.S_ISDIR((await self._remote.stat(path)).mode):
                raise _Refusal(f'Can\'t change directory: "{path}" is not a directory')
        self.directory = path

    async def do_lcd(self, paths: list[str], flags: str) -> None:
        path = [*paths, self._call.environ.get("HOME", "/")][0]
        with self._refusing(f'Couldn\'t change local directory to "{path}"'):
            self._call.files.change_directory(path)

    async def do_ls(self, paths: list[str], flags: str) -> None:
        given, remote = [*paths, ""][0], self._remote
        if not (found := await expand(remote, self._absolute(given))):
            raise _Refusal(f'Can\'t ls: "{self._absolute(given)}" not found')
        is_listing = len(found) == 1 and await remote.is_directory(found[0])
        directory = found[0] if is_listing else posixpath.dirname(found[0])
        with self._refusing(f'remote readdir("{directory}")'):
            entries = sorted((await remote.long_names(directory)).items())
        prefix = given if is_listing else posixpath.dirname(given)
        shown = {
            posixpath.join(prefix, name): long_name
            for name, long_name in entries
            if (
                (name[0] != "." or "a" in flags)
                if is_listing
                else posixpath.join(directory, name) in found
            )
        }
        if "l" in flags:  # the client is not told the number of links
            await self._call.print(*(f"{line[:10]}    ?{line[15:]}" for line in shown.values()))
        elif "1" in flags:
            await self._call.print(*shown)
        elif names := [*shown]:
            terminal = self._call.process.terminal
            width = terminal.columns if terminal else 80
            columns = max(1, width // (max(map(len, names)) + 2))
            rows = (names[start : start + columns] for start in range(0, len(names), columns))
            await self._call.print(
                *("".join(n.ljust(width // columns) for n in row) for row in rows)
            )

    async def do_get(self, paths: list[str], flags: str) -> None:
        if not (found := await expand(self._remote, self._absolute(paths[0]))):
            raise _Refusal(f'File "{self._absolute(paths[0])}" not found.')
        await self._transfer(self._remote, found, LocalSide(self._call), [*paths, ""][1], flags)

    async def do_put(self, paths: list[str], flags: str) -> None:
        local = LocalSide(self._call)
        if not (found := await expand(local, paths[0])):
            raise _Refusal(f"stat {paths[0]}: No such file or directory")
        await self._transfer(local, found, self._remote, self._absolute([*paths, ""][1]), flags)

    async def _transfer(
        self, near: Side, paths: list[str], far: Side, target: str, flags: str
    ) -> None:
        self._copier.options = Options(
            [*self._call.options.given, *((f, "") for f in flags.lower())]
        )
        is_directory = not target or await far.is_directory(target)
        verb, entering = ("Uploading", "Entering") if near.is_local else ("Fetching", "Retrieving")
        for path in paths:
            name = posixpath.basename(path.rstrip("/"))
            destination = posixpath.join(target, name) if is_directory else target
            is_tree = await near.is_directory(path)
            shown = posixpath.join(path, "") if is_tree else path
            await self.say(f"{verb} {shown} to {destination}")
            if is_tree and "r" in self._copier.options:
                await self.say(f"{entering} {shown if near.is_local else path}")
            await self._copier.copy(near, shown, far, destination)

    async def do_mkdir(self, paths: list[str], flags: str) -> None:
        await self._copier.make(self._remote, self._absolute(paths[0]))

    async def do_rmdir(self, paths: list[str], flags: str) -> None:
        with self._refusing(f'remote rmdir "{self._absolute(paths[0])}"'):
            await self._remote.remove_directory(self._absolute(paths[0]))

    async def do_rm(self, paths: list[str], flags: str) -> None:
        pattern = self._absolute(paths[0])
        for path in await expand(self._remote, pattern) or [pattern]:
            await self.say(f"Removing {path}")
            with self._refusing(f"remote delete {path}"):
                await self._remote.remove(path)

    async def do_rename(self, paths: list[str], flags: str) -> None:
        old, new = map(self._absolute, paths[:2])
        with self._refusing(f'remote rename "{old}" to "{new}"'):
            await self._remote.rename(old, new)

    async def do_chmod(self, paths: list[str], flags: str) -> None:
        if not re.fullmatch("[0-7]{1,4}", paths[0]):
            raise _Refusal("You must supply a numeric argument to the chmod command.")
        await self.say(f"Changing mode on {(path := self._absolute(paths[1]))}")
        with self._refusing(f'remote setstat "{path}"'):
            await self._remote.set_attributes(path, int(paths[0], 8), None)
