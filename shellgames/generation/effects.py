"""The only way in which a model changes memory: typed effects, with the user's own permissions."""

import errno
import os
import re
from collections.abc import Collection

from shellgames.generation.answer import Effect, digests
from shellgames.generation.inputs import FILE_BYTES
from shellgames.generation.scene import named_services
from shellgames.kernel.process import Process
from shellgames.kernel.streams import Device
from shellgames.memory.files import Files
from shellgames.memory.inode import os_error
from shellgames.posix.text import decode, encode
from shellgames.programs.registry import all_programs

REMOVED_NAMES = 1000  # the most that one effect removes
_MODE = re.compile("[0-7]{3,4}")


async def apply_effect(process: Process, effect: Effect) -> None:
    """Fail with `OSError` as the real program would. An effect that makes no sense is dropped."""
    files, path = process.files.generated(), effect.target
    match effect.kind:
        case "write_file" | "append_file":
            files.write(path, encode(effect.content), append=effect.kind == "append_file")
        case "make_directory":
            files.make_directory(path, parents=True)
        case "remove":
            _remove(files, path)
        case "set_mode" if _MODE.fullmatch(effect.content):
            files.chmod(path, int(effect.content, 8))
        case "make_link" if files.probe(path, follow=False) is None:
            files.symlink(effect.content, path)
        case kind if kind.endswith("_service"):
            for name in named_services(process, [effect.target]):
                await _change_service(process, name, kind.removesuffix("_service"))


def rewrites_unseen(files: Files, effect: Effect, seen: Collection[str]) -> bool:
    """Say whether it would replace a file with what the model made of a part of it, or of none."""
    inode = files.probe(effect.target)
    if effect.kind != "write_file" or not (inode and inode.is_file and inode.size):
        return False
    if not files.access(effect.target, os.W_OK):  # it is to fail as the program would
        return False
    return inode.size > FILE_BYTES or digests([decode(files.content(inode))])[0] not in seen


async def _change_service(process: Process, name: str, verb: str) -> None:
    """Our own `systemctl` does it unseen, with its checks, links, processes and events."""
    child = process.fork()
    child.argv = ["systemctl", verb, "--", name]
    for descriptor in range(3):
        child.attach(descriptor, Device())
    if await child.supervise(lambda: all_programs()["systemctl"].run(child)):
        raise os_error(errno.EACCES, name)


def _remove(files: Files, path: str) -> None:
    """Remove a whole tree, unless it is so large that the model can hardly have meant it."""
    doomed = [path] if files.probe(path, follow=False) else []
    for each in doomed:
        if files.lstat(each).is_directory:
            doomed += (os.path.join(each, name) for name in files.list(each))
        if len(doomed) > REMOVED_NAMES:
            raise os_error(errno.ENOTEMPTY, path)
    for each in reversed(doomed):
        if files.lstat(each).is_directory:
            files.remove_directory(each)
        else:
            files.unlink(each)
