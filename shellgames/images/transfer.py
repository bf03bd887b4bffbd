"""Moving packs: to another machine in a tar file, and between the cache and a data directory."""

import errno
import os
import re
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from shellgames.errors import OperatorError
from shellgames.images import cache
from shellgames.images.pack import Pack
from shellgames.images.places import publish, sha256_of, workplace

_PACK_NAME = re.compile(r"([0-9a-f]{64})\.pack")


def save(packs: Iterable[Path], target: Path) -> None:
    draft = target.with_name(f".{target.name}.partial")
    try:
        with tarfile.open(draft, "w") as archive:
            for path in dict.fromkeys(packs):
                member = tarfile.TarInfo(path.name)
                member.size = path.stat().st_size
                with path.open("rb") as content:
                    archive.addfile(member, content)
        draft.replace(target)
    except OSError as error:
        raise OperatorError(f"cannot write {target} ({error.strerror}); choose another") from None
    finally:
        draft.unlink(missing_ok=True)


def load(source: Path) -> list[str]:
    """Take in what `save` wrote: all of it, or nothing. Return the digests."""
    damaged = OperatorError(
        f"{source} is not a whole file of `shellgames image save`; copy it again"
    )
    try:
        file = source.open("rb")
    except OSError as error:
        raise OperatorError(f"cannot read {source} ({error.strerror}); name another") from None
    with file, workplace("load") as work:
        try:
            digests = _extract(file, work)
        except (tarfile.TarError, EOFError):
            raise damaged from None
        if not digests or any(sha256_of(work / each) != each for each in digests):
            raise damaged
        for digest in digests:
            needed = Pack(work / digest).document("about").get("optional")
            if needed and needed not in digests and not cache.pack_path(needed).exists():
                raise damaged
        return [cache.add(work / digest) for digest in digests]


def _extract(file: IO[bytes], directory: Path) -> list[str]:
    digests = []
    with tarfile.open(fileobj=file, mode="r|*") as archive:
        for member in archive:
            name = _PACK_NAME.fullmatch(member.name)
            if name and member.isfile() and (content := archive.extractfile(member)):
                with (directory / name[1]).open("wb") as draft:
                    shutil.copyfileobj(content, draft, 1 << 20)
                digests.append(name[1])
    return [*dict.fromkeys(digests)]


def keep(packs: Iterable[Path], directory: Path) -> None:
    """Give `directory` its own name for each pack, or across file systems its own copy."""
    for path in packs:
        if not (directory / path.name).exists():
            directory.mkdir(0o700, exist_ok=True)
            _link_or_copy(path, directory / ".partial")
            publish(directory / ".partial", directory / path.name)


def restore(directory: Path) -> None:
    """Put back into the cache what `keep` left in `directory`."""
    for path in directory.glob("*.pack"):
        if not cache.pack_path(path.stem).exists():
            with workplace(f"restore-{path.stem}") as work:
                _link_or_copy(path, work / "pack")
                cache.add(work / "pack", path.stem)


def _link_or_copy(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        if shutil.disk_usage(target.parent).free < 2 * source.stat().st_size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        shutil.copy2(source, target)
        with target.open("rb") as copy:
            os.fsync(copy.fileno())
