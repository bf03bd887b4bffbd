"""A session: one visitor's stay on one decoy host, over all of its connections and channels."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Callable

from shellgames.kernel import disks, procfs
from shellgames.kernel.account import Account
from shellgames.kernel.limits import Limits
from shellgames.kernel.process import Context
from shellgames.memory.inode import Inode
from shellgames.memory.memory import Memory
from shellgames.memory.planted import Planted, planted_credentials
from shellgames.programs.network.dialling import open_socket
from shellgames.router import Router
from shellgames.session.channel import Channel
from shellgames.session.exchange import Batch
from shellgames.session.outbox import Outbox
from shellgames.session.protocol import Down, Open
from shellgames.shares import TimeShare

ENDED_CHANNELS = 16  # kept, since their background processes may still fetch files
SESSION_BYTES, PROCESS_BYTES = 48 << 10, 32 << 10  # what each takes by itself


class Session:
    def __init__(
        self,
        memory: Memory,
        router: Router,
        limits: Limits,
        host: str,
        on_news: Callable[[], None] = lambda: None,
        *,
        downloads: bool = False,
        share: TimeShare | None = None,
    ) -> None:
        """`on_news` is called when there is something for `take` to return."""
        account = Account(share, self._footprint, self._ask_to_report)
        self.context = Context(memory, router, limits, procfs.mount, open_socket, account)
        self._on_news = on_news
        self.router = router
        self.outbox = Outbox(on_news)
        self._host = host
        self._downloads = downloads
        self._channels: OrderedDict[int, Channel] = OrderedDict()  # the last to get input is last
        self._tasks: set[asyncio.Task[None]] = set()
        self._planted: frozenset[Planted] | None = None
        memory.tree.spare_blocks = disks.spare_blocks(memory.machine)
        memory.tree.before_removal = self._before_removal

    @property
    def idle(self) -> bool:
        """Say whether nothing runs but shells that wait at their prompt."""
        channels = self._open_channels()
        at_prompts = all(channel.can_move for channel in channels)
        return at_prompts and len(self.context.running) == len(channels)

    def receive(self, message: Down) -> None:
        if isinstance(message, Open):
            self._open(message)
        elif channel := self._channels.get(message.channel):
            self._channels.move_to_end(message.channel)
            channel.receive(message)

    def take(self) -> Batch:
        memory, outbox = self.context.memory, self.outbox
        vacant = not self.context.running and not self._tasks
        delta = memory.take_changes() if outbox.save_due or vacant else {}
        outbox.save_due = False
        planted = planted_credentials(memory) if delta else self._planted
        changed, self._planted = planted != self._planted, planted
        messages = outbox.take()
        footprint = self.context.account.report()
        return Batch(messages, delta, planted if changed else None, vacant, footprint=footprint)

    async def close(self) -> Batch:
        """End every process without a word to the visitor, and return what was left to say."""
        for channel in self._channels.values():
            channel.evidence.keep_written()
        self.outbox.save_due = True
        last = self.take()._replace(left=True)
        self.context.account.close()
        for task in self._tasks:
            task.cancel()
        self.context.kill_all()
        self.context.memory.tree.before_removal = None
        for route in (self.router.model, self.router.sandbox):
            if route:
                await route.close()
        return last

    def _footprint(self) -> int:
        context, account = self.context, self.context.account
        held = context.memory.tree.resident_bytes + account.program_bytes + account.shell_bytes
        return SESSION_BYTES + PROCESS_BYTES * len(context.running) + held + self.outbox.size

    def _ask_to_report(self) -> None:
        self._on_news()
        if not self.context.account.released.is_set():
            self.outbox.settled.set()

    def _open(self, request: Open) -> None:
        ended = [number for number, channel in self._channels.items() if channel.ended]
        for number in ended[:-ENDED_CHANNELS]:
            del self._channels[number]
        taken = {each.terminal.name for each in self._open_channels() if each.terminal}
        name = next(name for n in itertools.count() if (name := f"pts/{n}") not in taken)
        channel = Channel(self.context, self.outbox, request, self._host, name)
        channel.downloads = self._downloads
        self._channels[request.channel] = channel
        task = asyncio.create_task(self._run(channel))
        self._tasks.add(task)

    async def _run(self, channel: Channel) -> None:
        try:
            await channel.run()
        finally:
            # A done callback would come too late for the batch that carries the `Exit`.
            self._tasks.discard(asyncio.current_task())

    def _open_channels(self) -> list[Channel]:
        return [channel for channel in self._channels.values() if not channel.ended]

    def _before_removal(self, path: str, inode: Inode) -> None:
        if inode.data and self._channels:
            next(reversed(self._channels.values())).evidence.keep_if_written(path, inode)
