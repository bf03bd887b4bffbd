"""Joining a persona's accounts with those that its root file system has."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from shellgames.errors import OperatorError
from shellgames.memory.accounts import Group, User, parse_groups, parse_users
from shellgames.memory.persona import Account, Name, Persona
from shellgames.personas.stock import StockFiles
from shellgames.personas.systems import text_of
from shellgames.posix.text import encode

FIRST_SYSTEM_ID = 100  # lower ones are the same on every Debian
_TABLES = ("/etc/passwd", "/etc/group")
_NAME: TypeAdapter[str] = TypeAdapter(Name)
_Row = TypeVar("_Row", User, Group)


class Joined(NamedTuple):
    persona: Persona  # with every account and group
    uids: Mapping[int, int]  # from the root file system's numbers to the decoy's
    gids: Mapping[int, int]


def tables(stock: StockFiles) -> tuple[Iterable[User], Iterable[Group]]:
    return parse_users(stock.read("/etc/passwd")), parse_groups(stock.read("/etc/group"))


def with_own_tables(persona: Persona) -> Persona:
    """Turn a persona's own /etc/passwd and /etc/group into accounts, so that all else agrees."""
    users = _own_rows(persona, "/etc/passwd", parse_users)
    groups = _own_rows(persona, "/etc/group", parse_groups)
    try:
        accounts = {
            _NAME.validate_python(user.name): Account(
                **{
                    key: value
                    for key, value in user._asdict().items()
                    if key != "name" and value != ""
                },
                groups=tuple(each.name for each in groups if user.name in each.members),
            )
            for user in users
        }
        numbers = {_NAME.validate_python(each.name): each.gid for each in groups}
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise OperatorError(f"persona {persona.name}: in its accounts' files, {cause}") from None
    if not groups:  # each has a group of its own, as in [accounts]
        accounts = {
            name: each.model_copy(update={"gid": None}) if each.gid == each.uid else each
            for name, each in accounts.items()
        }
    uids = {each.uid for each in accounts.values()}
    # One that waits for a package makes way, and the root file system's is then renumbered.
    listed = {
        name: each
        for name, each in persona.accounts.items()
        if not (each.package and (name in accounts or each.uid in uids))
    }
    files = {path: each for path, each in persona.files.items() if path not in _TABLES}
    changed = {"accounts": accounts | listed, "groups": numbers | persona.groups, "files": files}
    return persona.model_copy(update=changed)


def _own_rows(persona: Persona, path: str, parse: Callable[[bytes], Sequence[_Row]]) -> list[_Row]:
    rows: list[_Row] = []
    for number, line in enumerate(text_of(persona.files.get(path)).splitlines(), start=1):
        if line.strip():
            if not (parsed := parse(encode(line.strip()))):
                raise OperatorError(f"persona {persona.name}: line {number} of {path} is no entry")
            rows += parsed
    return rows


def join_accounts(persona: Persona, users: Iterable[User], groups: Iterable[Group]) -> Joined:
    """A number that the persona gives stands, and the root file system's make way for it."""
    users, groups = [*users], [*groups]
    own_uids = {name: each.uid for name, each in persona.accounts.items()}
    own_gids = {name: each.uid for name, each in persona.accounts.items() if each.gid is None}
    uids = _renumbered({each.name: each.uid for each in users}, own_uids)
    gids = _renumbered({each.name: each.gid for each in groups}, own_gids | persona.groups)
    users.sort(key=lambda user: uids[user.uid] * (FIRST_SYSTEM_ID <= user.uid < 65534))
    accounts = {
        user.name: Account.model_construct(
            uid=uids[user.uid],
            gid=gids.get(user.gid, user.gid),
            comment=user.comment,
            home=user.home or "/",
            shell=user.shell or "/bin/sh",
            groups=tuple(each.name for each in groups if user.name in each.members),
        )
        for user in users
    }
    # One that waits for its package has arrived if the root file system has it.
    own = {n: each for n, each in persona.accounts.items() if not (each.package and n in accounts)}
    numbers = {each.name: gids[each.gid] for each in groups} | persona.groups
    joined = persona.model_copy(update={"accounts": accounts | own, "groups": numbers})
    _check_names(joined, own)
    return Joined(joined, uids, gids)


def _renumbered(stock: Mapping[str, int], own: Mapping[str, int]) -> dict[int, int]:
    taken = {*stock.values(), *own.values()}
    free = (number for number in itertools.count(FIRST_SYSTEM_ID) if number not in taken)
    changed = {}
    for name, number in stock.items():
        is_displaced = name not in own and number >= FIRST_SYSTEM_ID and number in own.values()
        changed[number] = next(free) if is_displaced else own.get(name, number)
    return changed


def _check_names(persona: Persona, own: Mapping[str, Account]) -> None:
    owned_groups = [name for name, account in persona.accounts.items() if account.gid is None]
    groups = [*persona.groups, *owned_groups]
    owners = [file.owner.partition(":") for file in persona.files.values() if file.owner]
    daemons = [daemon for service in persona.services.values() for daemon in service.processes]
    memberships = (group for each in persona.accounts.values() for group in each.groups)
    require(persona, "account", (daemon.user for daemon in daemons), persona.accounts)
    require(persona, "account", (user for user, _, _ in owners), persona.accounts)
    require(persona, "group", (group for _, _, group in owners if group), groups)
    require(persona, "group", memberships, groups)
    uids: dict[int, str] = {}
    for name, account in persona.accounts.items():
        if (other := uids.setdefault(account.uid, name)) != name and own.keys() & {name, other}:
            cause = f"{other} and {name} have uid {account.uid}"
            raise OperatorError(f"persona {persona.name}: {cause}; choose another")


def require(persona: Persona, kind: str, used: Iterable[str], known: Iterable[str]) -> None:
    names = set(known)
    for name in used:
        if name not in names:
            close = difflib.get_close_matches(name.lower(), sorted(names), 1)
            fix = f"did you mean {close[0]!r}?" if close else "see docs/personas.md"
            raise OperatorError(f"persona {persona.name}: there is no {kind} {name!r}; {fix}")
