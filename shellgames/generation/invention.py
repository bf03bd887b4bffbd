"""Files that are known by name and size only get their text when they are first read."""

import shlex
from weakref import WeakKeyDictionary

from shellgames.backends.contract import ModelError
from shellgames.generation.askers import Asker
from shellgames.generation.pipeline import Blocked
from shellgames.generation.scene import Scene
from shellgames.kernel.limits import Budget
from shellgames.kernel.process import Process
from shellgames.personas.filler import is_text
from shellgames.posix.text import encode

LARGEST_BYTES = 32 << 10  # `ls` has shown the size, and a model's text would be far too short
FILES_PER_LINE = 2  # `cat *` must not wait for the model a hundred times

_invented: WeakKeyDictionary[Budget, int] = WeakKeyDictionary()  # by the line that is running


async def invent_file(process: Process, path: str, asker: Asker) -> None:
    """If the model fails, the persona's filler is read, and the next read asks again."""
    tree, inode = process.memory.tree, process.files.stat(path)
    listed = inode.listed
    if (
        not listed
        or not inode.is_made_up
        or not 0 < listed.size <= LARGEST_BYTES
        or not is_text(listed.origin)
    ):
        return
    count = _invented[process.budget] = _invented.get(process.budget, 0) + 1
    content = b""
    if count <= FILES_PER_LINE:
        state = {"file": f"It exists, is readable, and holds about {listed.size} bytes of text."}
        try:
            answer = await asker.ask(
                process, Scene(process, f"cat {shlex.quote(listed.origin)}", state, {})
            )
        except (Blocked, ModelError):
            return
        content = b"" if answer.status else encode(answer.stdout)
    current = tree.get(inode.number)  # another process may have changed it meanwhile
    if (
        current
        and current.listed == listed
        and tree.used_bytes + 2 * LARGEST_BYTES < tree.quota.bytes
    ):
        tree.put(inode.number, content[: 2 * LARGEST_BYTES] or tree.read(current))
