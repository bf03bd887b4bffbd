"""Choosing a driver when a farm starts, by trying it."""

import functools
import logging
from pathlib import Path

from shellgames.memory.inode import ROOT
from shellgames.memory.tree import Quota
from shellgames.sandbox.box import start_agent
from shellgames.sandbox.drivers import Driver, SandboxError
from shellgames.sandbox.drivers.bubblewrap import Bubblewrap
from shellgames.sandbox.likeness import Likeness, OwnSoftware
from shellgames.sandbox.rootfs import is_built
from shellgames.sandbox.route import Sandboxes
from shellgames.sandbox.settings import SandboxSettings
from shellgames.session.visit import MakeSandboxRoute
from shellgames.settings import OperatorError

logger = logging.getLogger(__name__)


async def choose_driver(settings: SandboxSettings, *, exposed: bool) -> Driver | None:
    """Return a driver that works on this machine. `exposed` means that strangers can log in.

    One that is asked for by name and does not work is an `OperatorError`.
    """
    if settings.driver == "none":
        return None
    if settings.driver != "auto":
        try:
            return await _tried(settings.driver, settings, exposed)
        except SandboxError as error:
            raise OperatorError(
                f"the {settings.driver} sandbox cannot start: {error}, or use --sandbox none"
            ) from None
    if exposed:
        logger.info("The sandbox is off, since this farm is reachable; see docs/security.md")
        return None
    causes = []
    # Docker has the stronger walls, but only once its image has been built.
    for name in ("docker", "bubblewrap") if is_built(settings.rootfs) else ("bubblewrap",):
        try:
            return await _tried(name, settings, exposed)
        except SandboxError as error:
            causes.append(str(error))
    logger.warning("Serving without a sandbox: %s", causes[-1])
    return None


def sandbox_routes(driver: Driver | None, settings: SandboxSettings) -> MakeSandboxRoute | None:
    return functools.partial(Sandboxes, driver, settings) if driver else None


async def _tried(name: str, settings: SandboxSettings, exposed: bool) -> Driver:
    driver: Driver
    if name == "docker":
        from shellgames.sandbox.drivers.docker import Docker  # slow to import

        driver = Docker(settings)
    elif is_built(settings.rootfs):
        driver = Bubblewrap(settings, settings.rootfs.resolve())
    elif exposed:
        raise SandboxError(
            "strangers would see this machine's /usr; run `shellgames sandbox build` first"
        )
    else:
        driver = Bubblewrap(settings, Path("/"))
    blank = Likeness(ROOT, {}, {"uname": ["Linux", "trial"]}, OwnSoftware())
    await (await start_agent(driver, settings, Quota(), blank)).close()
    return driver
