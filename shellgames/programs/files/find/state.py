"""What the parts of one `find` command share."""

import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from shellgames.kernel.streams import Stream
from shellgames.memory.files import WRITE_FLAGS
from shellgames.memory.inode import Inode
from shellgames.posix.errors import Failure
from shellgames.posix.patterns import Syntax
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.files.walking import Entry

DAY_S = 86_400
Test: TypeAlias = Callable[[Entry], object]
Action: TypeAlias = Callable[[Entry], Awaitable[bool]]


class Quit(Exception):
    pass


@dataclass
class Search:
    call: Call
    follow: str = "P"
    min_depth: int = 0
    max_depth: int = sys.maxsize
    contents_first: bool = False
    one_device: bool = False
    warns: bool = False
    syntax: Syntax = Syntax.EMACS
    now: float = field(default_factory=time.time)
    day_end: float = field(default_factory=time.time)  # ages count back from here
    root: str = "."
    outputs: dict[str, Stream] = field(default_factory=dict)
    batches: list[Callable[[], Awaitable[None]]] = field(default_factory=list)  # run at the end

    def warn(self, message: str) -> None:
        if self.warns:
            self.call.warn(f"warning: {message}")

    def reference(self, path: str) -> Inode:
        try:
            return self.call.files.stat(
                path, follow=self.follow != "P" and self.call.files.probe(path) is not None
            )
        except OSError as error:
            raise Failure(f"{curly(path)}: {error.strerror}") from None

    async def output(self, path: str) -> Stream:
        if path not in self.outputs:
            try:
                self.outputs[path] = await self.call.process.open(path, WRITE_FLAGS)
            except OSError as error:
                raise Failure(f"{curly(path)}: {error.strerror}") from None
        return self.outputs[path]
