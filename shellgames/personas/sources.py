"""Reading the files beside a persona that have fields: they become `text`, as if written in it."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from shellgames.memory.persona import File, Persona
from shellgames.posix.text import decode

TEXT_BYTES = 4 << 20  # of all such files of one persona


def with_texts(persona: Persona, folder: Path) -> Persona:
    """Fails with `OSError`, or with `ValueError` past the limit."""
    room = TEXT_BYTES

    def read(path: Path) -> str:
        nonlocal room
        if (room := room - path.stat().st_size) < 0:
            raise ValueError(f"files with fields pass 4 MiB at {path}")
        return decode(path.read_bytes())

    def expand(place: str, source: Path, file: File) -> Iterator[tuple[str, File]]:
        plain = file.model_copy(update={"source": None, "fields": False})
        if source.is_dir():
            yield place, plain
            for each in sorted(source.iterdir()):
                if not each.is_symlink():
                    yield from expand(
                        f"{place}/{each.name}", each, file.model_copy(update={"mode": None})
                    )
        else:
            yield place, plain.model_copy(update={"text": read(source)})

    files: dict[str, File] = {}
    for place, file in sorted(persona.files.items()):  # a folder comes before entries inside it
        has_fields = file.fields and file.source is not None
        files.update(
            expand(place, folder / str(file.source), file) if has_fields else {place: file}
        )
    databases = {
        name: each.model_copy(
            update={"text": read(folder / each.source).lstrip("\ufeff"), "source": None}
        )
        for name, each in persona.databases.items()
        if each.source
    }
    return persona.model_copy(update={"files": files, "databases": persona.databases | databases})


def copied_beside(persona: Path, copy: Path) -> str:
    """Copy what a persona's `source` keys name, and return its text for the file `copy`."""

    def move(key: re.Match[str]) -> str:
        source, relative = persona.parent / key[2], f"{copy.stem}.content/base/{key[2]}"
        if Path(key[2]).is_absolute() or ".." in Path(key[2]).parts:
            return key[1] + json.dumps(str(source.resolve()), ensure_ascii=False)
        (copy.parent / relative).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, copy.parent / relative, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy(source, copy.parent / relative)
        return key[1] + json.dumps(relative, ensure_ascii=False)

    return re.sub(r"""(\bsource *= *)["']([^"'\n]+)["']""", move, persona.read_text("utf-8-sig"))
