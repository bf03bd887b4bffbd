"""One view of one decoy host: everything that a session remembers, and how it is saved."""

from dataclasses import dataclass

from shellgames.memory.accounts import Accounts
from shellgames.memory.history import History
from shellgames.memory.machine import Machine
from shellgames.memory.records import Delta
from shellgames.memory.tree import FileTree


@dataclass(eq=False)
class Memory:
    """Made by `shellgames.personas.open_view`."""

    tree: FileTree
    machine: Machine
    history: History

    def __post_init__(self) -> None:
        self.accounts = Accounts(self.tree)

    def fork(self) -> "Memory":
        """Return a copy that shares nothing changeable with this one."""
        return Memory(self.tree.fork(), self.machine.fork(), self.history.fork())

    def take_changes(self) -> Delta:
        """Return the records that changed since the last call."""
        return self.tree.take_changes() | self.machine.take_changes() | self.history.take_changes()
