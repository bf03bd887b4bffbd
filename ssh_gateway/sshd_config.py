"""The ways to log in that a decoy's own sshd_config allows."""

import re

from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT
from shellgames.memory.memory import Memory
from shellgames.posix.text import decode

PROMPTS = "keyboard-interactive"
DEBIAN_METHODS = ("publickey", "password")
_KEYWORDS = {
    "publickey": "PubkeyAuthentication",
    "password": "PasswordAuthentication",
    PROMPTS: "KbdInteractiveAuthentication|ChallengeResponseAuthentication",
}
_MAIN, _INCLUDED = "/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d"


def login_methods(memory: Memory) -> tuple[str, ...]:
    """As in sshd, the first line on a matter counts. `Match` blocks are left out."""
    files = Files(memory.tree, ROOT)
    if not (main := files.probe(_MAIN)) or main.is_made_up:
        return DEBIAN_METHODS

    def read(path: str) -> str:
        return re.split(r"(?im)^\s*match\s", decode(files.read(path)))[0]

    names = sorted(files.list(_INCLUDED)) if files.is_directory(_INCLUDED) else []
    included = "\n".join(read(f"{_INCLUDED}/{name}") for name in names if name.endswith(".conf"))
    text = re.sub(rf"(?im)^\s*include\s+{_INCLUDED}/.*", lambda _: included, read(_MAIN), count=1)
    lines = {m: re.search(rf"(?im)^\s*(?:{k})[\s=]+(yes|no)\b", text) for m, k in _KEYWORDS.items()}
    return tuple(method for method, line in lines.items() if not line or line[1].lower() == "yes")
