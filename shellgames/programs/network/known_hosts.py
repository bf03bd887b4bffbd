"""Checking a server's key against known_hosts, as OpenSSH's client does."""

import base64
import contextlib
import hashlib
import hmac
import os
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.network.ssh_config import SshConfig, SshError, matches_any, read_small

FAILED = "Host key verification failed."
RULE = "@" * 59


class _Entry(NamedTuple):
    path: str
    line: int
    names: str
    key: str

    def is_for(self, name: str) -> bool:
        if not self.names.startswith("|1|"):
            return matches_any(self.names.split(","), name)
        with contextlib.suppress(ValueError):
            return self.names == hashed(name, base64.b64decode(self.names.split("|")[2]))
        return False


def fingerprint(digest: bytes) -> str:
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def hashed(name: str, salt: bytes) -> str:
    parts = salt, hmac.digest(salt, encode(name), "sha1")
    return "|".join(["|1", *(base64.b64encode(each).decode() for each in parts)])


def known_as(host: str, port: int) -> str:
    return host if port == 22 else f"[{host}]:{port}"


async def verify(call: Call, config: SshConfig, name: str, where: str, key: str) -> bool:
    """Accept the key of the host `name` at `where`, or raise. False: it has changed."""
    paths = config.get("userknownhostsfile", "~/.ssh/known_hosts").split()[:4]
    entries = [*known_entries(call, [*map(config.path, paths), "/etc/ssh/ssh_known_hosts"])]
    own = [each for each in entries if each.key.startswith("ssh-ed25519 ") and each.is_for(name)]
    if any(each.key == key for each in own):
        return True
    strictness = config.get("stricthostkeychecking", "ask").lower()
    is_lax = strictness in ("no", "off", "false")
    shown = fingerprint(hashlib.sha256(base64.b64decode(key.split()[1])).digest())
    if own:
        warning = _changed(name, shown, own[0])
        if not is_lax:
            strict = f"Host key for {name} has changed and you have requested strict checking."
            raise SshError(*warning, strict, FAILED)
        why = "authentication is disabled to avoid man-in-the-middle attacks."
        log(call, config, *warning, f"Password {why}", f"Keyboard-interactive {why}")
        return False
    if strictness in ("yes", "true"):
        raise SshError(
            f"No ED25519 host key is known for {name} and you have requested strict checking.",
            FAILED,
        )
    if not (is_lax or strictness == "accept-new"):
        aliases = [each for each in entries if each.key == key]
        if not await _confirms(call, config, f"{name} ({where})", shown, aliases):
            raise SshError(FAILED)
    _remember(call, config, config.path([*paths, "/dev/null"][0]), name, key)
    return True


def log(call: Call, config: SshConfig, *lines: str) -> None:
    if config.get("loglevel").lower() not in ("quiet", "fatal"):
        call.write_error("".join(f"{line}\r\n" for line in lines))


def known_entries(call: Call, paths: list[str]) -> Iterator[_Entry]:
    for path in paths:
        for number, line in enumerate(read_small(call, path).split("\n"), 1):
            if len(words := line.split()) > 2 and not line.startswith(("#", "@")):
                yield _Entry(path, number, words[0], " ".join(words[1:3]))


def _changed(name: str, shown: str, entry: _Entry) -> list[str]:
    return [
        *(RULE, "@    WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED!     @", RULE),
        "IT IS POSSIBLE THAT SOMEONE IS DOING SOMETHING NASTY!",
        "Someone could be eavesdropping on you right now (man-in-the-middle attack)!",
        "It is also possible that a host key has just been changed.",
        f"The fingerprint for the ED25519 key sent by the remote host is\n{shown}.",
        "Please contact your system administrator.",
        f"Add correct host key in {entry.path} to get rid of this message.",
        f"Offending ED25519 key in {entry.path}:{entry.line}",
        "  remove with:",
        f'  ssh-keygen -f "{entry.path}" -R "{name}"',
    ]


async def _confirms(
    call: Call, config: SshConfig, host: str, shown: str, aliases: list[_Entry]
) -> bool:
    if not (terminal := call.process.terminal) or config.is_on("batchmode", False):
        return False
    others = "".join(
        f"\n    {each.path.replace(f'{config.home}/', '~/', 1)}:{each.line}: "
        + ("[hashed name]" if each.names.startswith("|") else each.names)
        for each in aliases[:8]
    )
    known = "This host key is known by the following other names/addresses:" + others
    terminal.write_now(
        encode(
            f"The authenticity of host '{host}' can't be established.\n"
            f"ED25519 key fingerprint is {shown}.\n"
            f"{known if aliases else 'This key is not known by any other names.'}\n"
        )
    )
    prompt = "Are you sure you want to continue connecting (yes/no/[fingerprint])? "
    while (answer := (await terminal.ask(prompt, call.program) or "no").strip()).lower() != "no":
        if answer.lower() == "yes" or answer == shown:
            return True
        prompt = "Please type 'yes', 'no' or the fingerprint: "
    return False


def _remember(call: Call, config: SshConfig, path: str, name: str, key: str) -> None:
    written = hashed(name, os.urandom(20)) if config.is_on("hashknownhosts", False) else name
    message = f"Warning: Permanently added '{name}' (ED25519) to the list of known hosts."
    try:
        if (directory := posixpath.dirname(path)).endswith("/.ssh") and not call.files.probe(
            directory
        ):
            call.files.make_directory(directory, 0o700)
        if path != "/dev/null":
            call.files.write(path, encode(f"{written} {key}\n"), append=True, mode=0o644)
    except OSError:
        message = f"Failed to add the host to the list of known hosts ({path})."
    if config.get("loglevel").lower() != "error":
        log(call, config, message)
