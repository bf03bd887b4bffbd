"""`shellgames image`: build the decoys' root file systems, and carry them to other machines."""

import argparse
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from cluster.commands import Commands
from cluster.config import load_config
from shellgames.errors import OperatorError

if TYPE_CHECKING:
    from shellgames.images import Recipe, RootFS


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "image", help="build, import, list and copy the decoys' file systems"
    )
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    build = actions.add_parser("build", help="make personas' machines from Debian's packages")
    _add_persona_arguments(build)
    build.add_argument("--mirror", metavar="URL", help="instead of the persona's sources.list")
    build.add_argument("--again", action="store_true", help="update what is already built")
    build.set_defaults(run=_build)

    bring = actions.add_parser("import", help="make a persona from a container image or a system")
    bring.add_argument("source", type=Path, help="`docker save`, OCI, a tar file or a directory")
    bring.add_argument("--to", type=Path, required=True, metavar="FILE", help="the new persona")
    bring.add_argument("--no-record", action="store_true", help="run none of its programs")
    bring.set_defaults(run=_import)

    actions.add_parser("list", help="show what the cache holds").set_defaults(run=_list)

    save = actions.add_parser("save", help="write built images into a file, for another machine")
    _add_persona_arguments(save)
    save.add_argument("--to", type=Path, required=True, metavar="FILE")
    save.set_defaults(run=_save)

    load = actions.add_parser("load", help="take in a file that `image save` wrote")
    load.add_argument("file", type=Path, metavar="FILE")
    load.set_defaults(run=_load)


def _add_persona_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a name or a file; default: those of --config, or else all shipped ones"
    parser.add_argument("personas", nargs="*", metavar="PERSONA", help=about)
    parser.add_argument("--config", type=Path, metavar="FILE", help="the farm's configuration")


def _recipes(arguments: argparse.Namespace) -> dict[str, "Recipe"]:
    from cluster.images import recipes_of
    from shellgames.personas import load_persona, recipe_of, shipped_personas

    if arguments.config and not arguments.personas:
        return recipes_of(load_config(arguments))
    names = arguments.personas or sorted(shipped_personas(), key=lambda name: name != "web")
    return {name: recipe_of(load_persona(name)) for name in names}


def _build(arguments: argparse.Namespace) -> int:
    from shellgames.images.builder import build_all
    from shellgames.sandbox.choice import fetch_drivers

    recipes = _recipes(arguments)
    mirror = arguments.mirror or load_config(arguments).personas.mirror
    built = build_all([*recipes.values()], mirror, since=time.time() * arguments.again)
    try:
        fetch_drivers(mirror)
    except OperatorError as error:  # the images serve without it
        print(f"gVisor was not fetched: {error}", file=sys.stderr)
    for name, recipe in recipes.items():
        print(f"{name}: {_described(built[recipe])}")
    return 0


def _import(arguments: argparse.Namespace) -> int:
    from shellgames.images.importing.importer import import_system
    from shellgames.personas import build_image, load_persona
    from shellgames.personas.imported import persona_text

    file: Path = arguments.to
    if file.exists() or not file.parent.is_dir():
        raise OperatorError(f"cannot write {file}; give --to a new file in an existing directory")
    imported = import_system(arguments.source, record=not arguments.no_record)
    for path, reason in sorted(imported.left_out.items()):
        print(f"left out {path!a}: {reason}")
    try:
        file.write_text(persona_text(file.stem, imported.key, imported.rootfs), "utf-8")
    except OSError as error:
        raise OperatorError(f"cannot write {file}: {error.strerror}") from None
    system = build_image(load_persona(file)).persona.system
    print(f"imported {system.distribution!a}, Linux {system.kernel}: {_described(imported.rootfs)}")
    if imported.unrecorded:
        print(f"Its programs cannot show their real --help, since {imported.unrecorded}.")
    print(f"Name {file} in personas.use. No search finds every secret, so look around it first.")
    return 0


def _described(rootfs: "RootFS") -> str:
    megabytes = rootfs.pack_files[0].stat().st_size / 1e6
    system = f"{rootfs.suite} {rootfs.architecture}".strip()
    return f"{rootfs.digest[:12]}, {system}, {len(rootfs.packages)} packages, {megabytes:.0f} MB"


def _list(_: argparse.Namespace) -> int:
    from shellgames.images import cache, cache_directory
    from shellgames.personas import load_persona, recipe_of, shipped_personas

    names: dict[str, list[str]] = {}
    for name in shipped_personas():
        if found := cache.find(recipe_of(load_persona(name))):
            names.setdefault(found.digest, []).append(name)
    print(f"In {cache_directory() / 'packs'}:")
    for rootfs in cache.root_file_systems():
        print(f"{', '.join(names.get(rootfs.digest, ['other']))}: {_described(rootfs)}")
    return 0


def _save(arguments: argparse.Namespace) -> int:
    from shellgames.images import find, transfer

    packs: list[Path] = []
    for name, recipe in _recipes(arguments).items():
        if (rootfs := find(recipe)) is None:
            raise OperatorError(f"{name} has no image yet; run `shellgames image build {name}`")
        packs += rootfs.pack_files
    transfer.save(packs, arguments.to)
    print(f"Copy {arguments.to} to the other machine, and run `shellgames image load` on it there.")
    return 0


def _load(arguments: argparse.Namespace) -> int:
    from shellgames.images import cache, transfer

    digests = transfer.load(arguments.file)
    for rootfs in cache.root_file_systems():
        if rootfs.digest in digests:
            print(f"loaded {_described(rootfs)}")
    return 0
