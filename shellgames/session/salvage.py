"""Opening a view that has damaged records: they are kept aside, and the rest is served."""

import time
from collections.abc import Callable

from shellgames.memory.memory import Memory
from shellgames.memory.records import Delta, Snapshot
from shellgames.memory.tree import ROOT_NUMBER, FileTree

DAMAGED = "damaged/"  # how the name of a record that is kept aside starts


def open_salvaged(
    open_view: Callable[[Snapshot], Memory], snapshot: Snapshot
) -> tuple[Memory, Delta]:
    """Return the view, and the changes that move its damaged records aside."""
    try:
        memory, damaged = open_view(snapshot), []
    except Exception:  # the tree finds its own damage, so this is another part's
        others = (name for name in snapshot if not name.startswith(("inode/", DAMAGED)))
        damaged = [name for name in others if not _opens(open_view, {name: snapshot[name]})]
        memory = open_view({name: each for name, each in snapshot.items() if name not in damaged})
    if memory.tree.damaged:
        _repair(memory.tree)
    damaged += memory.tree.damaged
    aside: Delta = {f"{DAMAGED}{int(time.time())}/{name}": snapshot[name] for name in damaged}
    return memory, aside | dict.fromkeys(damaged)


def _opens(open_view: Callable[[Snapshot], Memory], snapshot: Snapshot) -> bool:
    try:
        open_view(snapshot)
    except Exception:
        return False
    return True


def _repair(tree: FileTree) -> None:
    """Do as fsck does: drop names that lead nowhere, and name what has none in /lost+found."""
    nameless = {number for number, inode in tree.layer() if inode} - {ROOT_NUMBER}
    for number in {*tree.image, *nameless}:
        if (inode := tree.get(number)) and inode.entries:
            sound = {name: child for name, child in inode.entries.items() if tree.get(child)}
            nameless.difference_update(sound.values())
            if len(sound) < len(inode.entries):
                tree.edit(number).entries = sound
    found = tree.get((tree[ROOT_NUMBER].entries or {}).get("lost+found", 0))
    shelter = tree.edit(found.number if found and found.is_directory else ROOT_NUMBER)
    assert shelter.entries is not None
    for number in sorted(nameless):
        shelter.entries[f"#{number}"] = number
        if tree[number].is_directory:
            directory = tree.edit(number)
            directory.parent, directory.name = shelter.number, f"#{number}"
            shelter.links += 1
