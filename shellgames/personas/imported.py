"""The persona that an imported system starts with."""

import re

from shellgames.images import RootFS
from shellgames.personas.stock import StockFiles

PROGRAM_BYTES = 8 << 20
# By the server's program: its release within the file, and its process.
_SERVERS = {
    "/usr/sbin/sshd": (rb"OpenSSH_\d+\.\d+(?=p?\d?\0)", "sshd: /usr/sbin/sshd [listener]"),
    "/usr/sbin/dropbear": (rb"(?<=SSH-2\.0-)dropbear[\w.]{0,12}", "/usr/sbin/dropbear"),
}


def persona_text(name: str, key: str, rootfs: RootFS) -> str:
    """Return the TOML of a persona that lies on `rootfs`."""
    stock, name = StockFiles(rootfs), re.sub(r"^(?![A-Za-z])|[^A-Za-z\d]+", "_", name)[:60]
    lines = ["version = 1", f'name = "{name}"', "", "[system]", f'image = "{key}"']
    if rootfs.architecture.startswith("arm"):
        lines += ["", "[hardware]", "virtual = false", 'product = "Generic DT based system"']
    if "openssh-server" not in rootfs.packages:  # or else the common service and its banner apply
        path = next((each for each in _SERVERS if stock.resolved(each)), "/usr/sbin/sshd")
        release, command = _SERVERS[path]
        if found := re.search(release, stock.read(path)[:PROGRAM_BYTES]):
            lines += ["", "[ssh]", f'banner = "{found[0].decode()}"']
        lines += ["", "[services.ssh]", 'listens = ["tcp 0.0.0.0:22"]']
        lines += [f'processes = [{{ command = "{command}", executable = "{path}" }}]']
    return "\n".join([*lines, ""])
