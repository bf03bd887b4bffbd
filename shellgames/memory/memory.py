"""One view of one decoy host: everything that a session remembers, and how it is saved."""

from dataclasses import dataclass

from shellgames.memory.accounts import Accounts
from shellgames.memory.databases import Databases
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
    databases: Databases

    def __post_init__(self) -> None:
        self.accounts = Accounts(self.tree)

    def fork(self) -> "Memory":
        """Return a copy that shares nothing changeable with this one."""
        return Memory(
            self.tree.fork(), self.machine.fork(), self.history.fork(), self.databases.fork()
        )

    def take_changes(self) -> Delta:
        """Return the records that changed since the last call."""
        parts = (self.tree, self.machine, self.history, self.databases)
        return {key: record for part in parts for key, record in part.take_changes().items()}
