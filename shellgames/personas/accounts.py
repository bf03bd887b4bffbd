"""Joining a persona's accounts with those that its root file system has."""

import difflib
import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shellgames.memory.accounts import Group, User
from shellgames.memory.persona import Account, Persona
from shellgames.settings import OperatorError

FIRST_SYSTEM_ID = 100  # lower ones are the same on every Debian


class Joined(NamedTuple):
    persona: Persona  # with every account and group
    uids: Mapping[int, int]  # from the root file system's numbers to the decoy's
    gids: Mapping[int, int]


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
    _check_names(joined)
    return Joined(joined, uids, gids)


def _renumbered(stock: Mapping[str, int], own: Mapping[str, int]) -> dict[int, int]:
    taken = {*stock.values(), *own.values()}
    free = (number for number in itertools.count(FIRST_SYSTEM_ID) if number not in taken)
    changed = {}
    for name, number in stock.items():
        is_displaced = name not in own and number >= FIRST_SYSTEM_ID and number in own.values()
        changed[number] = next(free) if is_displaced else own.get(name, number)
    return changed


def _check_names(persona: Persona) -> None:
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
        if (other := uids.setdefault(account.uid, name)) != name:
            cause = f"{other} and {name} have uid {account.uid}"
            raise OperatorError(f"persona {persona.name}: {cause}; choose another")


def require(persona: Persona, kind: str, used: Iterable[str], known: Iterable[str]) -> None:
    names = set(known)
    for name in used:
        if name not in names:
            close = difflib.get_close_matches(name.lower(), sorted(names), 1)
            fix = f"did you mean {close[0]!r}?" if close else "see docs/personas.md"
            raise OperatorError(f"persona {persona.name}: there is no {kind} {name!r}; {fix}")
