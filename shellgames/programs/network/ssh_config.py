"""The SSH client's settings for one destination: flags, then ~/.ssh/config, then the system's."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shellgames.posix.errors import Unsupported, UsageError
from shellgames.posix.options import Grammar, Options
from shellgames.posix.text import decode
from shellgames.programs.call import Call

FILE_BYTES = 1 << 16
PATTERN_CHARACTERS = 256
_LINE = re.compile(r"\s*([A-Za-z0-9]+)\s*[\s=]\s*(.*\S)")
_FLAGS = {"i": "identityfile", "J": "proxyjump"}


class SshError(Exception):
    """Ends a client with status 255. Each argument is a line for standard error."""


def parse_bsd(call: Call, words: list[str], flags: str, valued: str) -> tuple[Options, list[str]]:
    """Parse one-letter options up to the first operand, and complain as BSD's getopt does."""
    grammar = Grammar("+" + " ".join([*flags, *(f"{letter}=" for letter in valued)]))
    try:
        return grammar.parse(words)
    except (UsageError, Unsupported) as error:
        letter = str(error).split("'")[1][0]
        problem = "option requires an argument" if "requires" in str(error) else "unknown option"
        call.write_error(f"{problem} -- {letter}\n")
        raise UsageError("") from None


def matches_any(patterns: Sequence[str], host: str) -> bool:
    def matches(pattern: str) -> bool:
        plain = pattern[:PATTERN_CHARACTERS].lower().replace("[", "[[]")
        return fnmatch.fnmatchcase(host[:PATTERN_CHARACTERS].lower(), plain)

    refused = any(matches(each[1:]) for each in patterns if each.startswith("!"))
    return not refused and any(map(matches, patterns))


def read_small(call: Call, path: str) -> str:
    """Return the start of a file of settings, or nothing if it cannot be read."""
    try:
        inode = call.files.stat(path)
        call.files.require(inode, 4, path)
        return decode(call.memory.tree.read(inode, 0, FILE_BYTES)) if inode.is_file else ""
    except OSError:
        return ""


class SshConfig:
    """As in OpenSSH, the first value that is found for a keyword counts."""

    def __init__(self, call: Call, destination: str, options: Options, port_flag: str) -> None:
        own = call.memory.accounts.user(call.files.credentials.uid)
        self.home = own.home if own else "/"
        user, _, self.alias = destination.removeprefix("ssh://").rpartition("@")
        given = [("user", options.get("l", "") if port_flag == "p" else ""), ("user", user)]
        if destination.startswith("ssh://"):
            self.alias, _, port = self.alias.partition(":")
            given.append(("port", port))
        given += [("port", options.get(port_flag, "")), ("loglevel", "quiet" * ("q" in options))]
        given += [(_FLAGS[flag], value) for flag, value in options.given if flag in _FLAGS]
        self._values = [each for each in given if each[1]]
        self._values += self._applying("\n".join(options.all("o")))
        if (path := options.get("F")) not in (None, "none") and not call.files.probe(path or ""):
            raise SshError(f"Can't open user config file {path}: No such file or directory")
        for each in [path] if path else [f"{self.home}/.ssh/config", "/etc/ssh/ssh_config"]:
            self._values += self._applying(read_small(call, each))
        self.host = self.get("hostname", "%h").replace("%h", self.alias).lower().strip("[]")
        self.user = self.get("user", own.name if own else "root")

    def get(self, keyword: str, default: str = "") -> str:
        return [*self.all(keyword), default][0]

    def all(self, keyword: str) -> list[str]:
        return [value for name, value in self._values if name == keyword]

    def in_force(self) -> Iterator[str]:
        """Yield the lines of `ssh -G`."""
        yield from (f"host {self.alias}", f"user {self.user}", f"hostname {self.host}")
        yield f"port {self.get('port', '22')}"
        defaults: dict[str, list[str]] = {}
        for line in Path(__file__).with_name("ssh_defaults.txt").read_text().splitlines()[1:]:
            defaults.setdefault(line.partition(" ")[0], []).append(line.partition(" ")[2])
        for name, usual in defaults.items():
            values = self.all(name)[: None if name == "identityfile" else 1] or usual
            home = f"{self.home}/" if name == "userknownhostsfile" else "~/"
            yield from (f"{name} {each.replace('~/', home)}" for each in values)

    def is_on(self, keyword: str, default: bool) -> bool:
        return self.get(keyword, "yes" * default).lower() in ("yes", "true")

    def path(self, text: str) -> str:
        return re.sub(r"^(~|%d)(?=/|$)", lambda _: self.home, text)

    def _applying(self, text: str) -> Iterator[tuple[str, str]]:
        applies = True
        for match in filter(None, map(_LINE.match, text.split("\n"))):
            keyword, value = match[1].lower(), match[2].replace('"', "")
            if keyword == "host":
                applies = matches_any(value.split(), self.alias)
            elif keyword == "match":
                applies = value.lower() == "all"
            elif applies:
                yield keyword, value
