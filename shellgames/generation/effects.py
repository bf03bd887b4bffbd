"""The only way in which a model changes memory: typed effects, with the user's own permissions."""

import errno
import os
import re

from shellgames.events import MachineChanged
from shellgames.generation.answer import Effect
from shellgames.generation.services import known_services
from shellgames.kernel.process import Process
from shellgames.memory.files import Files
from shellgames.memory.inode import os_error
from shellgames.text import encode

REMOVED_NAMES = 1000  # the most that one effect removes
_MODE = re.compile("[0-7]{3,4}")


def apply_effect(process: Process, effect: Effect) -> None:
    """Fail with `OSError` as the real program would. An effect that makes no sense is dropped."""
    files, path = process.files, effect.target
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
            for name in known_services(process, [effect.target]):
                _change_service(process, name, kind.removesuffix("_service"))


def _change_service(process: Process, name: str, verb: str) -> None:
    if process.files.credentials.uid:
        raise os_error(errno.EACCES, f"{name}.service")
    machine = process.memory.machine
    if verb in ("start", "restart"):
        machine.start_service(name, again=verb == "restart")
    elif verb == "stop":
        machine.stop_service(name)
    else:
        machine.enable_service(name, verb == "enable")
    process.emit(MachineChanged("service", name, verb))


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
