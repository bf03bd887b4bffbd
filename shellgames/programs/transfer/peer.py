"""The other scp, and the acknowledgements that go to and fro."""

from shellgames.programs.call import Call

OK, WARNING = b"\0", b"\1"


class Broken(Exception):
    """Ends the transfer. An argument is the last complaint to the peer."""


class Peer:
    def __init__(self, call: Call) -> None:
        self.failed = False
        self._call = call

    async def acknowledge(self) -> None:
        await self._call.write(OK)

    async def complain(self, message: str) -> None:
        self.failed = True
        await self._call.write(f"\1scp: {message}\n")

    async def agrees(self) -> bool:
        """Wait for the peer's verdict on what was sent last."""
        verdict = await self._call.stdin.read(1)
        if verdict == OK:
            return True
        await self._call.stdin.readline()
        if verdict != WARNING:
            raise Broken
        self.failed = True
        return False
