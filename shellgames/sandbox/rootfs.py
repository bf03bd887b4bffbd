"""Building the sandbox's root file system: real Debian 12, with the personas' programs."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from shellgames.settings import OperatorError

FORMAT = 1
SUITE = "bookworm"
MANIFEST = "shellgames.json"
# What the jail and its agent need.
REQUIRED = ("bash", "bubblewrap", "libseccomp2", "python3")


def is_built(rootfs: Path) -> bool:
    return os.access(rootfs / MANIFEST, os.R_OK)


def built_packages(rootfs: Path) -> set[str]:
    manifest = json.loads((rootfs / MANIFEST).read_bytes()) if is_built(rootfs) else {}
    return set(manifest.get("packages", ()))


def build(rootfs: Path, packages: Iterable[str], mirror: str | None) -> None:
    """Install beside `rootfs` and then swap, so that a failure leaves the old one in place."""
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        raise OperatorError("this needs root and debootstrap; install it, and run this with sudo")
    if rootfs.exists() and any(rootfs.iterdir()) and not is_built(rootfs):
        raise OperatorError(f"{rootfs} holds other files; set sandbox.rootfs to a new directory")
    wanted = sorted({*packages, *REQUIRED})
    draft = rootfs.with_name(f"{rootfs.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    install = [
        "debootstrap",
        "--variant=minbase",
        f"--include={','.join(wanted)}",
        SUITE,
        str(draft),
    ]
    # In a mount namespace of its own, so that an interruption leaves nothing mounted in the draft.
    if subprocess.call(["unshare", "--mount", *install, *filter(None, [mirror])]):
        raise OperatorError(f"debootstrap failed; see {draft}/debootstrap, or try --mirror")
    for leftover in ("var/cache/apt", "var/lib/apt/lists", "var/log", "etc/apt"):
        shutil.rmtree(draft / leftover)
    for copied_from_here in ("etc/hostname", "etc/resolv.conf"):
        (draft / copied_from_here).unlink(missing_ok=True)
    (draft / MANIFEST).write_text(json.dumps({"format": FORMAT, "packages": wanted}))
    shutil.rmtree(rootfs, ignore_errors=True)
    draft.rename(rootfs)
