"""What a channel and its processes report to the operator."""

from collections.abc import Hashable

from shellgames.events import CommandEffects, CommandFinished, Event
from shellgames.memory.watcher import Author
from shellgames.session.capturing import FileWatcher
from shellgames.session.effects import EffectBuffer
from shellgames.session.outbox import Outbox
from shellgames.session.protocol import Logged


class Evidence:
    def __init__(
        self, channel: int, connection: Hashable, outbox: Outbox, watcher: FileWatcher
    ) -> None:
        self.author = Author(channel, connection, self.emit)
        self._outbox = outbox
        self._watcher = watcher
        self._effects = EffectBuffer(self._log)

    def emit(self, event: Event) -> None:
        if isinstance(event, CommandEffects):
            self._effects.add(event)
            return
        self._log(event)
        self._watcher.changed()  # an event often tells of a change beside the files
        if isinstance(event, CommandFinished):
            self.line_ended()

    def _log(self, event: Event) -> None:
        self._outbox.post(Logged(self.author.channel, event))

    def capture(self, path: str, content: bytes, url: str | None = None) -> None:
        self._watcher.keep_content(self.author, path, content, url)

    def line_ended(self, *, last: bool = False) -> None:
        self._effects.flush()
        self._watcher.line_ended(self.author, last=last)
        self._outbox.save_due = True
