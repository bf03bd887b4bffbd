"""`shellgames sandbox build`: make the image that sandboxed programs come from."""

import argparse
import fnmatch
import posixpath
from pathlib import Path

from cluster.commands import Commands
from cluster.config import Config, load_config
from shellgames.settings import OperatorError

# By line: what visitors `apt install` most, what the exact route hands its gaps to, and what
# scripts call.
_COMMON = """
    gcc g++ libc6-dev make git vim nano less perl jq zip unzip
    bc bsdextrautils bzip2 file xxd xz-utils
    curl iproute2 net-tools openssh-client procps wget
"""


def register(commands: Commands) -> None:
    parser = commands.add_parser("sandbox", help="prepare the sandbox")
    build = parser.add_subparsers(required=True, metavar="ACTION").add_parser(
        "build", help="install Debian 12 with the personas' programs (needs root and debootstrap)"
    )
    build.add_argument("--config", type=Path, metavar="FILE", help="the farm's configuration")
    build.add_argument("--sandbox", metavar="DRIVER", help="`docker` also makes Docker's image")
    build.add_argument("--mirror", metavar="URL", help="a Debian mirror other than debootstrap's")
    build.add_argument("--again", action="store_true", help="rebuild what is there, to update it")
    build.set_defaults(run=_build)


def _build(arguments: argparse.Namespace) -> int:
    from shellgames.sandbox import rootfs
    from shellgames.sandbox.drivers import SandboxError
    from shellgames.sandbox.drivers.docker import import_image

    config = load_config(arguments)
    settings, packages = config.sandbox, packages_for(config)
    if arguments.again or not packages <= rootfs.built_packages(settings.rootfs):
        rootfs.build(settings.rootfs, packages, arguments.mirror)
    print(f"The root file system is in {settings.rootfs}")
    if settings.driver == "docker":
        try:
            import_image(settings.rootfs, settings.image)
        except SandboxError as error:
            raise OperatorError(str(error)) from None
        print(f"Docker has it as {settings.image}")
    return 0


def packages_for(config: Config) -> set[str]:
    """Return the common packages, and those of the personas that hold a sandboxed program."""
    from shellgames.personas import build_image, load_persona
    from shellgames.personas.listing import Listing

    def holds_one(package: str) -> bool:
        paths = (each.path for each in Listing().files_of(package))
        names = [posixpath.basename(path) for path in paths if path.startswith("/usr/bin/")]
        return any(fnmatch.filter(names, pattern) for pattern in config.sandbox.programs)

    personas = {*config.personas.use, *config.personas.at.values()}
    installed = {name for each in personas for name in build_image(load_persona(each)).packages}
    return {*_COMMON.split(), *filter(holds_one, installed)}
