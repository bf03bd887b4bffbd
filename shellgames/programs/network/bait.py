"""Checking a password that may have been stolen from any view of the site."""

import contextlib
import hmac

from shellgames.kernel.process import Process
from shellgames.memory.bait import Theft, could_be_bait, hex_token


async def check_secret(
    process: Process, typed: str, name: str | None, *, service: str, user: str
) -> bool:
    """Say whether `typed` is some view's secret `name`. Any bait is reported, right or wrong."""
    if not could_be_bait(typed):
        return False
    decoy, theft = process.memory.machine.decoy, None
    with contextlib.suppress(OSError):  # without a gateway, only this view's secrets are known
        theft = await process.login.uplink.ask("trace", typed)
    own = (decoy.password(name), hex_token(decoy, name)) if name else ()
    accepted = any(hmac.compare_digest(typed, each) for each in own)
    if isinstance(theft, Theft):
        accepted |= theft.name == name
        process.emit(theft.use(service, user, decoy.address, accepted=accepted))
    return accepted
