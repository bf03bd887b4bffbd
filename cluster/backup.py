"""Copying a data directory while its farm writes to it.

The store goes first and the captures last, so all that the copied store and log name is there.
"""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from cluster.config import Config
from cluster.control import SOCKET_NAME
from shellgames.analysis.index import database as index
from shellgames.analysis.logs import Logs, is_same
from shellgames.errors import OperatorError
from shellgames.log_format import LOG_NAME
from ssh_gateway.records.disk import PRIVATE_FILE
from ssh_gateway.store.opening import FILE_NAME

POSTGRESQL_DUMP = "store.pgdump"


def back_up(config: Config, out: Path) -> None:
    """The copy gets its name only once it is whole."""
    logs = Logs(config.data_dir)
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise OperatorError(f"{out} is there already; name a new directory")
    if out.resolve().is_relative_to(config.data_dir.resolve()):
        raise OperatorError(f"{out} is inside the data directory; name a place outside it")
    try:
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch:
            (copy := Path(scratch, "data")).mkdir(0o700)
            _copy_store(config, copy)
            _copy_logs(logs, copy)
            _copy_the_rest(logs, copy)
            os.sync()
            copy.rename(out)
    except (OSError, sqlite3.Error) as error:
        raise OperatorError(f"cannot back up to {out}: {error}") from None


def _copy_store(config: Config, copy: Path) -> None:
    if config.store.postgresql:
        _dump_postgresql(config.store.postgresql, copy / POSTGRESQL_DUMP)
    elif (path := config.data_dir / FILE_NAME).exists():
        (copy / FILE_NAME).touch(PRIVATE_FILE)
        with contextlib.closing(sqlite3.connect(path)) as store:
            store.execute("VACUUM INTO ?", [str(copy / FILE_NAME)])


def _dump_postgresql(address: str, out: Path) -> None:
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    parts = {name: str(value) for name, value in conninfo_to_dict(address).items()}
    secret = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}  # `ps` shows argv
    if not shutil.which("pg_dump"):
        raise OperatorError(
            "a PostgreSQL store is copied with pg_dump; install its client programs"
        )
    command = [
        "pg_dump",
        "--format=custom",
        "--no-password",
        f"--file={out}",
        make_conninfo(**parts),
    ]
    result = subprocess.run(command, env=os.environ | secret, capture_output=True, text=True)
    if result.returncode:
        raise OperatorError(f"pg_dump failed: {' '.join(result.stderr.split())}")


def _copy_logs(logs: Logs, copy: Path) -> None:
    """A log that is rotated meanwhile turns up under its new name, on the next round."""
    copied: set[str] = set()
    for _ in range(2):
        for log in (each for each in logs.files() if each.id not in copied):
            target = copy / log.path.name
            with contextlib.suppress(FileNotFoundError), log.path.open("rb") as file:
                if log.path.name == LOG_NAME and (target.exists() or not is_same(file, log)):
                    continue
                file.seek(0)
                with target.open("wb") as written:
                    shutil.copyfileobj(file, written)
                target.chmod(PRIVATE_FILE)
                copied.add(log.id)


def _copy_the_rest(logs: Logs, copy: Path) -> None:
    special = {SOCKET_NAME, "lock", index.DIRECTORY, *(path.name for path in logs.paths())}
    (copy / "lock").touch(PRIVATE_FILE)
    with index.locked_home(logs) as home:  # for its first-seen dates
        shutil.copytree(home, copy / index.DIRECTORY)
    for path in logs.directory.iterdir():
        if path.name in special or path.name.startswith((FILE_NAME, "events-")):
            continue
        if path.is_dir():
            shutil.copytree(path, copy / path.name, copy_function=_copy_if_still_there)
        else:
            _copy_if_still_there(path, copy / path.name)


def _copy_if_still_there(source: str | Path, target: str | Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.copy2(source, target)
