"""What /etc/sudoers and /etc/sudoers.d allow a user. Host names and Defaults are not read."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shellgames.memory.accounts import Accounts, User
from shellgames.memory.files import Files
from shellgames.posix.globbing import matches
from shellgames.posix.text import decode
from shellgames.timeline.reading import names_in

POLICY_BYTES = 1 << 14  # of each file
POLICY_FILES = 16
POLICY_RULES = 500
LINE_LENGTH = 500
_ENTRY = re.compile(r"([^\s=,]+(?:, ?[^\s=,]+)*) [^\s=]+ ?= ?(.+)")
_COMMAND = re.compile(r" ?(?:\(([^()]*)\) ?)?((?:[A-Z_]+ ?: ?)*)([^,]+),?")
_ALIAS = re.compile(r"(?:User|Runas|Cmnd|Cmd)_Alias (\w+) ?= ?(.+)")


class Rule(NamedTuple):
    run_as: str  # as written, such as "ALL:ALL"
    needs_password: bool
    command: str

    def covers(self, target: str, argv: Sequence[str]) -> bool:
        """Say whether this rule speaks of a command, whose first word is a resolved path."""
        if not {"ALL", target} & set(re.split(r" ?, ?", self.run_as.partition(":")[0].strip())):
            return False
        path, _, arguments = self.command.lstrip("!").partition(" ")
        if path == "ALL":
            return True
        same = matches(path.removeprefix("/usr"), argv[0].removeprefix("/usr"), pathname=True)
        return same and (not arguments or matches(arguments.strip('"'), " ".join(argv[1:])))

    def __str__(self) -> str:
        tag = "" if self.needs_password else "NOPASSWD: "
        return f"({re.sub(r' ?: ?', ' : ', self.run_as)}) {tag}{self.command}"


def rules_for(files: Files, accounts: Accounts, user: User) -> list[Rule]:
    """Return the rules in order. The last one that covers a command decides."""
    groups = accounts.credentials(user).groups
    names = {"ALL", user.name, f"#{user.uid}", *(f"%{accounts.group_name(gid)}" for gid in groups)}
    aliases: dict[str, list[str]] = {}
    rules = []
    for line in _lines(files.acting_as()):
        if alias := _ALIAS.fullmatch(line):
            aliases[alias[1]] = re.split(r" ?, ?", alias[2])
            if names.intersection(aliases[alias[1]]):
                names.add(alias[1])
        elif (entry := _ENTRY.fullmatch(line)) and names.intersection(re.split(", ?", entry[1])):
            run_as, needs_password = "root", True
            for match in _COMMAND.finditer(entry[2]):
                run_as = match[1] or run_as
                if "PASSWD" in match[2]:
                    needs_password = "NOPASSWD" not in match[2]
                command = match[3].strip()
                rules += [Rule(run_as, needs_password, c) for c in aliases.get(command, [command])]
                if len(rules) > POLICY_RULES:
                    return rules
    return rules


def policy_files(files: Files) -> list[str]:
    names = names_in(files, "/etc/sudoers.d")
    included = [f"/etc/sudoers.d/{n}" for n in names if "." not in n and n[-1] != "~"]
    return ["/etc/sudoers", *included[:POLICY_FILES]]


def _lines(files: Files) -> Iterator[str]:
    for path in policy_files(files):
        inode = files.probe(path)
        if inode and inode.is_file and not inode.is_made_up:
            for line in (
                decode(files.tree.read(inode, 0, POLICY_BYTES)).replace("\\\n", " ").split("\n")
            ):
                if not line.startswith("Defaults"):
                    yield " ".join(re.split(r"#(?!\d)", line)[0].split())[:LINE_LENGTH]
