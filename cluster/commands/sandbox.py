"""`shellgames sandbox`: prepare what sandboxes need, or hand them out as a user of their own."""

import argparse
import asyncio
import contextlib
import os
import signal
import time
from pathlib import Path

from cluster.commands import Commands
from cluster.config import Config, load_config
from shellgames.errors import OperatorError


def register(commands: Commands) -> None:
    parser = commands.add_parser("sandbox", help="prepare the sandbox, or run it as a service")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    build = actions.add_parser("build", help="build the personas' images, and fetch gVisor")
    build.add_argument("--again", action="store_true", help="rebuild what is there, to update it")
    build.set_defaults(run=_build)
    serve = actions.add_parser("serve", help="start sandboxes for a farm that runs as another user")
    serve.add_argument("path", type=Path, metavar="SOCKET", help="the farm's sandbox.socket")
    serve.set_defaults(run=_serve)
    for each in (build, serve):
        each.add_argument("--config", type=Path, metavar="FILE", help="the farm's configuration")
        each.add_argument("--sandbox", metavar="DRIVER", help="gvisor, bubblewrap or docker")
        each.add_argument("--mirror", metavar="URL", help="instead of the persona's sources.list")


def _build(arguments: argparse.Namespace) -> int:
    from shellgames.images.builder import build_all
    from shellgames.personas import load_persona, recipe_of
    from shellgames.sandbox import choice
    from shellgames.sandbox.drivers import SandboxError

    config = load_config(arguments)
    settings, mirror = config.sandbox, arguments.mirror or config.personas.mirror
    names = [choice.RUNTIME_PERSONA, *config.personas.names]
    recipes = [recipe_of(load_persona(name)) for name in names]
    build_all(recipes, mirror, since=time.time() * arguments.again)
    try:
        runtime = choice.prepare_runtime(settings, mirror, again=arguments.again)
        choice.newest_runsc(runtime, mirror, download=True)
        print(f"The images are built, and the sandbox's own files are in {runtime}")
        if settings.driver == "docker":
            from shellgames.sandbox.drivers.docker import import_image

            import_image(runtime, settings.image)
            print(f"Docker has them as {settings.image}")
    except SandboxError as error:
        raise OperatorError(str(error)) from None
    return 0


def _serve(arguments: argparse.Namespace) -> int:
    if "RAY_AUTH_TOKEN" in os.environ:
        raise OperatorError("RAY_AUTH_TOKEN is set, and sandboxes share this user; unset it")
    config = load_config(arguments)
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_hand_out(config, arguments.path, arguments.mirror or config.personas.mirror))
    return 0


async def _hand_out(config: Config, path: Path, mirror: str | None) -> None:
    from shellgames.sandbox.choice import choose_driver, weaknesses
    from shellgames.sandbox.drivers.service import serve
    from shellgames.sandbox.route import disk_bytes_for

    name = config.sandbox.driver
    changes = {"socket": None, "driver": "gvisor" if name == "auto" else name}
    driver = await choose_driver(
        config.sandbox.model_copy(update=changes), exposed=True, mirror=mirror
    )
    if driver is None:
        raise OperatorError("sandbox.driver is none; name one with --sandbox")
    for weakness in weaknesses(driver, exposed=True):
        print(f"Warning: {weakness}")
    driver.keep_spare(disk_bytes_for(config.limits.quota))
    serving = asyncio.create_task(serve(driver, path))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    print(f"Handing out {driver.name} sandboxes at {path}. Ctrl-C stops it.", flush=True)
    try:
        await serving
    except OSError as error:
        raise OperatorError(f"cannot listen at {path}: {error.strerror}") from None
