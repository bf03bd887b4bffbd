"""Container images, as `docker save` writes them or in OCI's layout: layers, laid into one tree."""

import hashlib
import json
import posixpath
from collections.abc import Iterator
from typing import Any

from shellgames.images.importing.reading import (
    WHITEOUT,
    Node,
    Reader,
    Refused,
    Tree,
    parents_of,
    resolved,
)
from shellgames.images.pack import Entry
from shellgames.images.trees import real_path

MANIFEST_BYTES = 1 << 20
MOST_LAYERS = 128  # as in Docker
INDEX_DEPTH = 2
_OPAQUE = ".wh..wh..opq"


def is_container(files: Tree) -> bool:
    return "/oci-layout" in files or ("/manifest.json" in files and "/etc" not in files)


def flattened(files: Tree, reader: Reader) -> Tree:
    """Return what a container would see. What a later layer removes is gone for good."""
    try:
        names = _layer_names(files)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refused("the image's manifest is damaged") from None
    tree = Tree()
    for name in names:
        with _file(files, name).open() as file:
            tree = _laid_over(tree, reader.archive(file, tree))
    return tree


def _layer_names(files: Tree) -> list[str]:
    if "/manifest.json" in files:
        images = [
            [f"/{name}" for name in each["Layers"]] for each in _json(files, "/manifest.json")
        ]
    else:
        images = [*_images_in(files, _json(files, "/index.json"), INDEX_DEPTH)]
    if len(images) != 1:
        raise Refused(f"it holds {len(images)} images; save one, for one platform")
    if len(images[0]) > MOST_LAYERS:
        raise Refused(f"the image has over {MOST_LAYERS} layers")
    return images[0]


def _images_in(files: Tree, index: Any, depth: int) -> Iterator[list[str]]:
    """An index also names attestations, and platforms that were not saved."""
    described = (
        each for each in index["manifests"] if each.get("platform", {}).get("os") != "unknown"
    )
    for name in [each for each in dict.fromkeys(map(_blob, described)) if each in files][:8]:
        manifest = _json(files, name)
        if "layers" in manifest:
            yield [*map(_blob, manifest["layers"])]
        elif depth:
            yield from _images_in(files, manifest, depth - 1)


def _blob(descriptor: Any) -> str:
    return f"/blobs/{descriptor['digest'].replace(':', '/')}"


def _json(files: Tree, name: str) -> Any:
    with _file(files, name).open() as file:
        return json.loads(file.read(MANIFEST_BYTES))


def _file(files: Tree, name: str) -> Node:
    node = resolved(files, name)
    if node is None or node.content is None:
        raise Refused(f"the image lacks {name[:200]!a}")
    if name.startswith("/blobs/sha256/"):
        with node.open() as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        if digest.hexdigest() != posixpath.basename(name):
            raise Refused(f"{name!a} does not match its checksum")
    return node


def _through_links(below: Tree, layer: Tree, path: str) -> str:
    """A layer that has `bin/tool` but not `bin` means the directory that /bin leads to."""
    directory, name = posixpath.split(path)
    if directory in layer:
        return path

    def entry_at(step: str) -> Entry | None:
        return node.entry if (node := layer.get(step) or below.get(step)) else None

    found = entry_at(real := real_path(entry_at, directory))
    return posixpath.join(real, name) if real and (not found or found.is_directory) else path


def _laid_over(below: Tree, layer: Tree) -> Tree:
    removed, emptied, added = set(), set(), Tree()
    for path, node in layer.items():
        directory, name = posixpath.split(path)
        if name == _OPAQUE:
            emptied.add(directory)
        elif name.startswith(WHITEOUT):
            removed.add(posixpath.join(directory, name.removeprefix(WHITEOUT)))
        else:
            path = _through_links(below, layer, path)
            added[path] = node._replace(entry=node.entry._replace(path=path))
            if not node.entry.is_directory:
                removed.add(path)
    implied = {above for path in added for above in parents_of(path)}
    removed |= {path for path in implied if path in below and not below[path].entry.is_directory}
    emptied |= removed
    kept = {
        path: node
        for path, node in below.items()
        if path not in removed and emptied.isdisjoint(("/", *parents_of(path)))
    }
    return kept | added
