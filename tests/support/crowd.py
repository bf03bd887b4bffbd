"""Load for the tests of faults: visitors who keep typing, and know what they were told."""

import asyncio
import contextlib
import itertools
import time

import asyncssh

from tests.support.models import until

PAUSE_S = 0.02  # between lines, which bounds the cost of a long wait for a recovery
_sources = (f"127.7.{number // 250}.{number % 250 + 1}" for number in itertools.count())


class Typist:
    """Appends one number after another to a file, in a directory and with a variable of its own."""

    def __init__(self, terminal, source):
        self.terminal, self.source = terminal, source
        self.answered = []  # the numbers whose prompt has returned
        self.killed = 0  # lines that ended in "Killed"
        self.longest_wait_s = 0

    def line(self, number):
        return f"echo $me {number} >> numbers # {self.source}"

    async def settle_in(self):
        assert await self.terminal.run(f"mkdir /srv/mine; cd /srv/mine; me={self.source}") == ""

    async def type_while(self, condition):
        with contextlib.suppress(asyncssh.DisconnectError, ConnectionError, EOFError):
            while condition():
                number, typed = len(self.answered) + self.killed, time.monotonic()
                if shown := await self.terminal.run(self.line(number)):
                    assert shown == "Killed\n"
                    self.killed += 1
                else:
                    self.answered.append(number)
                self.longest_wait_s = max(self.longest_wait_s, time.monotonic() - typed)
                await asyncio.sleep(PAUSE_S)

    async def check_file(self, farm):
        stored = (await farm.run("cat /srv/mine/numbers", source=self.source)).stdout.splitlines()
        assert {line.split()[0] for line in stored} == {self.source}
        numbers = [int(line.split()[1]) for line in stored]
        assert numbers == sorted(set(numbers)), "a line ran twice"
        assert set(self.answered) <= set(numbers)


class Crowd:
    def __init__(self, farm, typists):
        self.typists = typists
        self._farm = farm
        self._typing = True
        self._tasks = [
            asyncio.create_task(each.type_while(lambda: self._typing)) for each in typists
        ]

    async def progress(self, lines=3):
        """Return once every visitor has had this many more prompts."""
        goals = {each: len(each.answered) + lines for each in self.typists}

        def reached():
            for task in self._tasks:
                assert not task.done(), f"a shell has ended: {task.exception()!r}"
            return all(len(each.answered) >= goal for each, goal in goals.items())

        await until(reached)

    async def stop(self):
        self._typing = False
        await asyncio.gather(*self._tasks)

    async def check_nothing_lost(self, farm=None):
        """Look for every answered line in the log, and for its effect through `farm`."""
        await self.stop()
        await asyncio.gather(*(each.check_file(farm or self._farm) for each in self.typists))
        logged = {event["input"] for event in self._farm.events("cowrie.command.input")}
        for each in self.typists:
            assert {*map(each.line, each.answered)} <= logged


@contextlib.asynccontextmanager
async def crowd_at(farm, size=6):
    async with contextlib.AsyncExitStack() as stack:
        typists = []
        for source in itertools.islice(_sources, size):
            terminal = await stack.enter_async_context(farm.terminal(source=source))
            typists.append(Typist(terminal, source))
            await typists[-1].settle_in()
        crowd = Crowd(farm, typists)
        await crowd.progress()
        yield crowd
        await crowd.stop()
