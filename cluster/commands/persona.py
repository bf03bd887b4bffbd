"""`shellgames persona`: list personas, check one, and import real content into one."""

import argparse
import json
import shutil
from pathlib import Path

from cluster.commands import Commands
from shellgames.errors import OperatorError


def register(commands: Commands) -> None:
    parser = commands.add_parser("persona", help="list, check and extend the decoys' personas")
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="show the shipped personas").set_defaults(run=_list)

    check = actions.add_parser("check", help="build a persona, and say what is in it")
    check.add_argument("persona", help="a shipped persona's name, or a file")
    check.set_defaults(run=_check)

    bring = actions.add_parser("import", help="add a directory, tar file or git checkout")
    bring.add_argument("source", type=Path, help="the real content")
    bring.add_argument("--to", type=Path, required=True, metavar="FILE", help="the persona's file")
    bring.add_argument("--at", required=True, metavar="PATH", help="where visitors find it")
    bring.add_argument("--owner", default="root", help="the account that owns it (default: root)")
    bring.add_argument("--base", default="web", help="what a new FILE starts as (default: web)")
    bring.set_defaults(run=_import)


def _list(_: argparse.Namespace) -> int:
    from shellgames.personas import load_persona, shipped_personas

    for name in shipped_personas():
        print(f"{name:<13}{load_persona(name).description}")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    from shellgames.personas import build_image, load_persona

    image = build_image(load_persona(arguments.persona))
    counts = f"{len(image.inodes)} files ({len(image.bait)} bait), {len(image.packages)} packages"
    print(f"{image.persona.name}: {counts}, image {image.digest[:12]}")
    if not image.rootfs:
        print(f"Its packages are not built yet: `shellgames image build {arguments.persona}`")
    return 0


def _import(arguments: argparse.Namespace) -> int:
    from shellgames.personas import build_image, load_persona
    from shellgames.personas.importing import read_source, write_content
    from shellgames.personas.loading import persona_path
    from shellgames.personas.sources import copied_beside

    file: Path = arguments.to
    place = arguments.at.rstrip("/")
    start = file if file.exists() else persona_path(arguments.base)
    if place in load_persona(start).files:
        raise OperatorError(f"{start} already has {place}; remove it there, or change --at")
    relative = f"{file.stem}.content/{place.strip('/').replace('/', '-')}"
    content, draft = file.parent / relative, file.with_name(f".{file.name}.new")
    if content.exists() or not place.startswith("/") or place.endswith(".."):
        raise OperatorError(f"cannot import to {arguments.at}; give --at a new, absolute path")
    found = read_source(arguments.source)
    for path, reason in sorted(found.left_out.items()):
        print(f"left out {path!a}: {reason}")
    if not found.files:
        raise OperatorError(f"nothing in {arguments.source} can be imported; name another source")
    key, source, owner = (
        json.dumps(text, ensure_ascii=False) for text in (place, relative, arguments.owner)
    )
    entry = f"\n[files.{key}]\nsource = {source}\nowner = {owner}\nage_days = 9\n"
    try:
        write_content(found, content)
        text = file.read_text("utf-8-sig") if start == file else copied_beside(start, file)
        draft.write_text(text + entry, "utf-8")
        build_image(load_persona(draft))  # the operator's file changes only if it still works
        draft.replace(file)
    except (OSError, OperatorError) as error:
        shutil.rmtree(content, ignore_errors=True)
        draft.unlink(missing_ok=True)
        raise OperatorError(str(error).replace(str(draft), str(file))) from None
    print(f"imported {len(found.files)} files into {content}: read them before visitors do")
    return 0
