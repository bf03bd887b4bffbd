"""What the agent runs on: a Python and bubblewrap, copied out of the default persona's image.

Programs never see these files. Theirs come from the view, so one runtime serves every persona.
"""

import contextlib
import functools
import io
import json
import marshal
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from importlib import resources
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from shellgames.images import RootFS, cache_directory
from shellgames.images.trees import unpack
from shellgames.sandbox import agent
from shellgames.sandbox.agent.confinement import ROOT
from shellgames.sandbox.drivers import SandboxError
from shellgames.sandbox.settings import SandboxSettings

# Root's own cache is closed to the user that root starts sandboxes as.
SHARED_DIRECTORY = Path("/var/lib/sysroot")
MARKER, FORMAT = "shellgames.json", 2  # format 1 was a whole Debian
_SIZE_BYTES = 4
_UNCHECKED = b"\1".ljust(12, b"\0")  # the header of bytecode that is not compared with its source
_BOOT = f"""
import os, sys
with open(0, "rb", closefd=False) as session, open("{ROOT}/agent.zip", "wb") as file:
    file.write(session.read(int.from_bytes(session.read({_SIZE_BYTES}))))
sys.path.append(file.name)
from agent.main import main
os.unlink(sys.path.pop())
main()
"""
COMMAND = ("/usr/bin/python3", "-ISB", "-Xutf8", "-c", _BOOT)
_NEEDED = re.compile(
    r"""/lib(64)?$ | /usr/lib64/ | /usr/bin/(python3[.\d]*|bwrap|unshare)$
    | /usr/lib/python3\.\d+/(?!config-|lib2to3|test|distutils|pydoc_data)
    | /usr/lib/x86_64-linux-gnu/(ld-linux|lib(c|m|z|expat|ffi|seccomp|cap|selinux|pcre2-8)\.so)""",
    re.VERBOSE,
)


@functools.cache
def packed_agent() -> bytes:
    """Return what `COMMAND` reads first."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for file in resources.files(agent).iterdir():
            if file.name.endswith(".py"):
                name, source = f"agent/{file.name}", file.read_bytes()
                files.writestr(name, source)
                # A Python of another version passes over these, and compiles the source.
                code = marshal.dumps(compile(source, name, "exec", dont_inherit=True))
                files.writestr(f"{name}c", MAGIC_NUMBER + _UNCHECKED + code)
    return archive.tell().to_bytes(_SIZE_BYTES) + archive.getvalue()


def runtime_directory(settings: SandboxSettings) -> Path:
    if settings.rootfs:
        return settings.rootfs.resolve()
    is_shared = os.geteuid() == 0 or is_runtime(SHARED_DIRECTORY)
    return SHARED_DIRECTORY if is_shared else cache_directory().parent / "sandbox"


def is_runtime(directory: Path) -> bool:
    """Any Debian with Python and libseccomp will do."""
    return os.path.lexists(directory / COMMAND[0][1:])


def make_runtime(target: Path, rootfs: RootFS) -> None:
    """Unpack beside `target` and then swap, so that a failure leaves the old one in place."""
    if target.exists() and any(target.iterdir()) and not (target / MARKER).exists():
        raise SandboxError(f"{target} holds other files; set sandbox.rootfs to a new directory")
    entries = (*rootfs.entries(), *rootfs.files_of("bubblewrap"))
    needed = (each for each in entries if _NEEDED.match(each.path))
    with _work_beside(target) as work:
        for mount_point in ("", ROOT, "/proc", "/sys", "/dev", "/tmp"):
            os.mkdir(f"{work}/new{mount_point}")
            os.chmod(f"{work}/new{mount_point}", 0o755)
        unpack(((each, rootfs.read(each.digest)) for each in needed), work / "new")
        (work / "new" / MARKER).write_text(json.dumps({"format": FORMAT, "image": rootfs.digest}))
        with contextlib.suppress(FileNotFoundError):
            target.rename(work / "old")
        (work / "new").rename(target)


def add_program(target: Path, program: Path) -> None:
    """Copy a fetched program to where the sandbox's user can run it."""
    with _work_beside(target) as work:
        Path(shutil.copy(program, work)).replace(target / "usr/bin" / program.name)


@contextlib.contextmanager
def _work_beside(target: Path) -> Iterator[Path]:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f"{target.name}.") as work:
            yield Path(work)
    except OSError as error:
        raise SandboxError(
            f"cannot write {target} ({error.strerror}); set sandbox.rootfs"
        ) from None
