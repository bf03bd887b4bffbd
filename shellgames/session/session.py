"""A session: one visitor's stay on one decoy host, over all of its connections and channels."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Callable

from shellgames.kernel import disks, procfs
from shellgames.kernel.account import Account
from shellgames.kernel.jobs.scheduler import Scheduler
from shellgames.kernel.limits import Limits
from shellgames.kernel.process import Context, Login
from shellgames.memory.memory import Memory
from shellgames.memory.planted import Planted, planted_credentials
from shellgames.memory.records import Delta
from shellgames.memory.watcher import Watcher
from shellgames.programs.network.dialling import open_socket
from shellgames.router import Router
from shellgames.session.capturing import FileWatcher
from shellgames.session.channel import Channel
from shellgames.session.exchange import Batch
from shellgames.session.outbox import Outbox
from shellgames.session.protocol import Brought, Down, Logged, Open
from shellgames.shares import TimeShare

SESSION_BYTES, PROCESS_BYTES = 48 << 10, 32 << 10  # what each takes by itself
TICK_S = 0.25  # the longest that a change waits to be saved, when no line's end does it
ROUTES_CLOSE_S = 10  # for a sandbox to bring its files back
UNWIND_TURNS = 20  # of the event loop, for killed processes to close their files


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
        unsaved: Delta | None = None,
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
        self._unsaved: Delta = unsaved or {}
        self._ticker: asyncio.TimerHandle | None = None
        self._watcher = memory.tree.watcher = FileWatcher(memory.tree, self.outbox, self._tick_soon)
        self._scheduler = Scheduler(self.context, lambda: self.unattended_login("root"))
        self.context.on_job_end = on_news

    @property
    def idle(self) -> bool:
        """Say whether nothing runs but shells that wait at their prompt."""
        channels = self._open_channels()
        at_prompts = all(channel.can_move for channel in channels)
        is_quiet = len(self.context.running) == len(channels) and not self._scheduler.is_busy
        return at_prompts and is_quiet

    def receive(self, message: Down) -> None:
        if isinstance(message, Open):
            self._open(message)
        elif channel := self._channels.get(message.channel):
            self._channels.move_to_end(message.channel)
            channel.receive(message)

    def unattended_login(self, user: str) -> Login:
        """For a process with no channel, such as a cron job. It is logged as the latest one's."""
        return next(reversed(self._channels.values())).login(user)

    def take(self) -> Batch:
        memory, outbox = self.context.memory, self.outbox
        if self._channels and (outbox.save_due or not self.context.running):
            self._scheduler.review()
        self._watcher.before_batch()
        delta, self._unsaved = self._unsaved, {}
        if outbox.save_due or self._is_vacant:
            delta |= memory.take_changes()
        outbox.save_due = False
        planted = planted_credentials(memory) if "tree" in delta else self._planted
        changed, self._planted = planted != self._planted, planted
        messages = outbox.take()
        footprint = self.context.account.report()
        planted = planted if changed else None
        return Batch(messages, delta, planted, self._is_vacant, False, footprint, self._live())

    async def close(self) -> Batch:
        """End every process without a word to the visitor, and return what was left to say."""
        said = self.outbox.take()
        self._scheduler.close()
        self.context.account.close()
        for task in self._tasks:
            task.cancel()
        self.context.kill_all()
        for _ in range(UNWIND_TURNS):
            if self.context.running:
                await asyncio.sleep(0)
        routes = [route for route in (self.router.model, self.router.sandbox) if route]
        if closing := [asyncio.create_task(route.close()) for route in routes]:
            await asyncio.wait(closing, timeout=ROUTES_CLOSE_S)
        self._watcher.finish()
        self.outbox.save_due = True
        last = self.take()
        self.context.memory.tree.watcher = Watcher()
        if self._ticker:
            self._ticker.cancel()
        evidence = [each for each in last.messages if isinstance(each, Logged | Brought)]
        return last._replace(messages=said + evidence, left=True, live=frozenset())

    @property
    def _is_vacant(self) -> bool:
        is_busy = self.context.running or self._tasks or self._scheduler.is_busy
        return not is_busy and self._watcher.is_settled

    def _live(self) -> frozenset[int]:
        authors = (process.login.author for process in self.context.running.values())
        return frozenset({each.channel for each in authors if each} | self._watcher.channels())

    def _tick_soon(self) -> None:
        self._ticker = self._ticker or asyncio.get_running_loop().call_later(
            TICK_S, self.context.account.call, self._tick
        )

    def _tick(self) -> None:
        self._scheduler.review()
        self._watcher.tick()
        self._ticker = None
        self._unsaved |= self.context.memory.take_changes()
        if self._unsaved:
            self._on_news()
        if not (self.idle and self._watcher.is_settled):
            self._tick_soon()

    def _footprint(self) -> int:
        context, account = self.context, self.context.account
        held = context.memory.tree.resident_bytes + account.program_bytes + account.shell_bytes
        held += self._watcher.refused_bytes
        return SESSION_BYTES + PROCESS_BYTES * len(context.running) + held + self.outbox.size

    def _ask_to_report(self) -> None:
        self._on_news()
        if not self.context.account.released.is_set():
            self.outbox.settled.set()

    def _open(self, request: Open) -> None:
        live = self._live()
        for number in [n for n, each in self._channels.items() if each.ended and n not in live]:
            del self._channels[number]
        taken = {each.terminal.name for each in self._open_channels() if each.terminal}
        name = next(name for n in itertools.count() if (name := f"pts/{n}") not in taken)
        channel = Channel(self.context, self.outbox, self._watcher, request, self._host, name)
        channel.downloads = self._downloads
        self._channels[request.channel] = channel
        task = asyncio.create_task(self._run(channel))
        self._tasks.add(task)

    async def _run(self, channel: Channel) -> None:
        try:
            await self._scheduler.before_login()
            await channel.run()
        finally:
            # A done callback would come too late for the batch that carries the `Exit`.
            self._tasks.discard(asyncio.current_task())

    def _open_channels(self) -> list[Channel]:
        return [channel for channel in self._channels.values() if not channel.ended]
