"""Choosing a driver when a farm starts, by trying it."""

import asyncio
import datetime
import logging
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from shellgames.errors import OperatorError
from shellgames.images.places import workplace
from shellgames.memory.tree import Quota
from shellgames.personas import load_persona, recipe_of
from shellgames.sandbox.drivers import Driver, Jail, SandboxError
from shellgames.sandbox.drivers.bubblewrap import Bubblewrap
from shellgames.sandbox.drivers.gvisor import Gvisor, platform_flag, release_date
from shellgames.sandbox.drivers.local import LocalDriver
from shellgames.sandbox.drivers.service import ServiceDriver
from shellgames.sandbox.route import SandboxRoutes, disk_bytes_for
from shellgames.sandbox.runtime import add_program, is_runtime, make_runtime, runtime_directory
from shellgames.sandbox.settings import SandboxSettings

RUNTIME_PERSONA = "web"
RUNSC_SUITE = "trixie"
WHOLE_TERMINALS_SINCE = datetime.date(2024, 1, 1)  # Debian 12's send no signals, and never hang up
CURRENT_FOR = datetime.timedelta(days=183)
_PREFERRED = ("gvisor", "docker", "bubblewrap")

logger = logging.getLogger(__name__)


async def choose_driver(
    settings: SandboxSettings, *, exposed: bool, mirror: str | None = None
) -> Driver | None:
    """Return a driver that works on this machine. `exposed` means that strangers can log in.

    One that is asked for by name and does not work is an `OperatorError`.
    """
    if settings.driver == "none":
        return None
    if settings.driver == "auto" and exposed:
        logger.info("The sandbox is off, since strangers can log in; see docs/security.md")
        return None
    if settings.driver != "auto" or settings.socket:
        try:
            return await _tried(settings.driver, settings, mirror)
        except SandboxError as error:
            name = (
                f"the sandbox at {settings.socket}"
                if settings.socket
                else f"the {settings.driver} sandbox"
            )
            raise OperatorError(f"{name} cannot start: {error}, or use --sandbox none") from None
    causes = []
    for name in _PREFERRED:
        try:
            return await _tried(name, settings, mirror)
        except SandboxError as error:
            causes.append(str(error))
    logger.warning("Serving without a sandbox: %s", causes[0])
    return None


def weaknesses(driver: Driver, *, exposed: bool) -> Iterator[str]:
    """Yield what the operator should know before strangers get this driver."""
    if not isinstance(driver, LocalDriver):
        return
    if not isinstance(jail := driver.jail, Gvisor):
        if exposed:
            yield "one kernel exploit gets a stranger out of it; use `--sandbox gvisor`"
    elif datetime.date.today() - (released := release_date(jail.runsc)) > CURRENT_FOR:
        age = "of unknown age" if released == datetime.date.min else f"old, from {released}"
        yield f"{jail.runsc} is {age}; before strangers can log in, put a current one on the PATH"


def sandbox_routes(driver: Driver | None, settings: SandboxSettings) -> SandboxRoutes | None:
    return SandboxRoutes(driver, settings) if driver else None


def fetch_drivers(mirror: str | None = None, *, download: bool = True) -> Path | None:
    """Put gVisor in the cache. The rest of what a sandbox needs comes with the default image."""
    from shellgames.images.builder import fetch_program  # slow to import

    return fetch_program("runsc", "/usr/bin/runsc", RUNSC_SUITE, mirror, download=download)


def prepare_jail(name: str, settings: SandboxSettings, mirror: str | None) -> Jail:
    """Fetch, build and copy what this kind of jail still lacks."""
    if name == "docker":
        return _prepare_docker(settings, mirror)
    runtime = prepare_runtime(settings, mirror)
    if name == "bubblewrap":
        installed = shutil.which("bwrap")
        return Bubblewrap(runtime, settings.host_uid, Path(installed) if installed else None)
    runsc = newest_runsc(runtime, mirror)
    return Gvisor(runtime, settings.host_uid, runsc, platform_flag(runsc), settings.memory_mb << 20)


def prepare_runtime(settings: SandboxSettings, mirror: str | None, *, again: bool = False) -> Path:
    from shellgames.images.builder import build

    if platform.machine() != "x86_64":
        raise SandboxError("it needs an x86-64 machine")
    target = runtime_directory(settings)
    if again or not is_runtime(target):
        try:
            rootfs = build(recipe_of(load_persona(RUNTIME_PERSONA)), mirror)
            with workplace("sandbox"):  # two farms may start at once
                if again or not is_runtime(target):
                    make_runtime(target, rootfs)
        except OperatorError as error:
            raise SandboxError(f"there is no image: {error}") from None
    return target


def newest_runsc(runtime: Path, mirror: str | None, *, download: bool = False) -> Path:
    """Choose between the installed one and ours, which is fetched if that will not do."""
    installed, ours = shutil.which("runsc"), runtime / "usr/bin/runsc"
    if not ours.exists():
        will_do = installed and release_date(Path(installed)) >= WHOLE_TERMINALS_SINCE
        try:
            fetched = fetch_drivers(mirror, download=download or not will_do)
        except OperatorError as error:
            if download or not installed:
                raise SandboxError(f"runsc was not fetched: {error}") from None
            fetched = None
        if fetched and os.geteuid():
            ours = fetched
        elif fetched:
            add_program(runtime, fetched)
    found = [Path(each) for each in (installed, ours) if each and os.path.exists(each)]
    return max(found, key=release_date) if found[1:] else found[0]


def _prepare_docker(settings: SandboxSettings, mirror: str | None) -> Jail:
    from shellgames.sandbox.drivers import docker  # slow to import

    if not docker.has_image(settings.image):
        if settings.driver != "docker":  # `auto` leaves an engine alone until it is asked to
            raise SandboxError(f"Docker has no image {settings.image}")
        docker.import_image(prepare_runtime(settings, mirror), settings.image)
    return docker.Docker(settings)


async def _tried(name: str, settings: SandboxSettings, mirror: str | None) -> Driver:
    driver: Driver
    if settings.socket:
        driver = ServiceDriver(settings.socket)
    else:
        driver = LocalDriver(
            await asyncio.to_thread(prepare_jail, name, settings, mirror), settings
        )
    await driver.check(disk_bytes_for(Quota()))
    return driver
