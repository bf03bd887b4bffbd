"""scp as the client, which speaks SFTP as OpenSSH 9 does."""

import contextlib
import posixpath
import re

from shellgames.posix.errors import UsageError
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.network.ssh import report
from shellgames.programs.network.ssh_client import SSH_FAILURE
from shellgames.programs.network.ssh_config import SshConfig, SshError, parse_bsd
from shellgames.programs.transfer.copying import Copier, expand
from shellgames.programs.transfer.sides import LocalSide, Side, remote_side

_REMOTE = re.compile(r"((?:[^/:]*@)?(?:\[[^]/]{1,64}\]|[^/:@]+)):(.*)", re.DOTALL)


async def scp_client(call: Call) -> int:
    try:
        call.options, paths = parse_bsd(call, call.arguments, "346ABCOpqRrsTv", "cDFiJloPSX")
    except UsageError:
        paths = []
    if len(paths) < 2:
        call.write_error(recorded.usage_hint(call) or "")
        return 1
    if not any(map(_REMOTE.fullmatch, paths)):
        flags = [f"-{letter}" for letter in "rp" if letter in call.options]
        return await call.process.run(["cp", *flags, "--", *paths], path="/usr/bin/cp")
    try:
        async with contextlib.AsyncExitStack() as held:
            return await _copy(call, paths, held)
    except SshError as error:
        report(call, None, SshError() if "q" in call.options else error)
    except ConnectionError:
        pass
    call.warn("Connection closed\r")
    return SSH_FAILURE


async def _copy(call: Call, paths: list[str], held: contextlib.AsyncExitStack) -> int:
    sides: dict[str, Side] = {"": LocalSide(call)}

    async def place(word: str) -> tuple[Side, str]:
        if not (match := _REMOTE.fullmatch(word)):
            return sides[""], word
        if match[1] not in sides:
            config = SshConfig(call, match[1], call.options, "P")
            sides[match[1]] = await held.enter_async_context(remote_side(call, config))
        return sides[match[1]], re.sub("^~(/+|$)", "", match[2]) or "."

    (far, target), sources = await place(paths[-1]), []
    copier = Copier(call, "scp: ", call.options)
    for word in paths[:-1]:
        near, path = await place(word)
        if near.is_local and not call.files.probe(path):
            copier.complain(f'stat local "{path}": No such file or directory')
            return SSH_FAILURE
        if not (found := [path] if near.is_local else await expand(near, path)):
            copier.complain(f"{path}: No such file or directory")
        sources += [(near, each) for each in found]
    is_directory = await far.is_directory(target)
    if (
        len(sources) > 1
        and not is_directory
        and not (is_directory := await copier.make(far, target))
    ):
        return SSH_FAILURE
    for near, path in sources:
        name = posixpath.basename(path.rstrip("/"))
        destination = posixpath.join(target, name) if is_directory else target
        if not await copier.copy(near, path, far, destination) and near.is_local:
            kind = "directory" if "r" in call.options and call.files.is_directory(path) else "file"
            copier.complain(f"failed to upload {kind} {path} to {target}")
    return int(copier.has_failed)
