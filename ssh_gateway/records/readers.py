"""Letting a log shipper that runs as another user read the event logs, and nothing else."""

import grp
import os
import stat
from pathlib import Path

from shellgames.errors import OperatorError
from shellgames.log_format import log_files

READABLE_FILE = 0o640


def open_to_group(data_dir: Path, group: str | int) -> int:
    """Open the directory and the logs that it has, and return the group's number."""
    try:
        number = int(group) if str(group).isdecimal() else grp.getgrnam(str(group)).gr_gid
        for path in (data_dir, *log_files(data_dir)):
            os.chown(path, -1, number)
            listable = stat.S_IMODE(path.stat().st_mode) | 0o050
            path.chmod(listable if path == data_dir else READABLE_FILE)
    except KeyError:
        raise OperatorError(f"gateway.log_group: there is no group {group!r}") from None
    except OSError as error:
        raise OperatorError(
            f"gateway.log_group: cannot give {error.filename} to {group} ({error.strerror}); "
            "make the farm's user a member of that group"
        ) from None
    return number


def share(descriptor: int, group: int) -> None:
    os.fchown(descriptor, -1, group)
    os.fchmod(descriptor, READABLE_FILE)
