"""What a site's links put in the accounts' ~/.ssh: keys, known hosts and the client's settings."""

from collections.abc import Collection, Iterable, Iterator

from shellgames.memory import bait
from shellgames.memory.decoy import Decoy
from shellgames.memory.persona import File, Persona
from shellgames.memory.site import FRONT, Link, Member


def _destinations(decoy: Decoy, user: str) -> Iterator[tuple[Link, Member]]:
    for link in decoy.site.links:
        if link.user == user and decoy.plays(link.role) and (host := decoy.member(link.to_role)):
            yield link, host


def ssh_config(decoy: Decoy, user: str) -> str:
    entries = (
        f"Host {host.hostname}\n    HostName {host.hostname}.{decoy.site.domain}\n"
        f"    User {link.to_user}\n    IdentityFile ~/.ssh/id_ed25519\n    HashKnownHosts no\n"
        for link, host in _destinations(decoy, user)
    )
    return "\n".join(entries)


def ssh_history(decoy: Decoy, user: str) -> str:
    return "".join(f"ssh {host.hostname}\n" for _, host in _destinations(decoy, user))


def known_hosts(decoy: Decoy, user: str) -> str:
    hosts = dict.fromkeys(host for _, host in _destinations(decoy, user))
    return "".join(
        f"{name} {host.host_key}\n"
        for host in hosts
        for name in (f"{host.hostname}.{decoy.site.domain}", host.hostname, host.address)
    )


def authorized_keys(decoy: Decoy, user: str) -> str:
    return "".join(
        f"{bait.public_key(decoy, link.user, holder)} {link.user}@{holder.hostname}\n"
        for link in decoy.site.links
        if link.to_user == user and decoy.plays(link.to_role)
        if (holder := decoy.member(link.role))
    )


def keys_standing_for(decoy: Decoy, user: str, theft: bait.Theft) -> set[str]:
    """Return how this view's authorized_keys would write a key that was stolen in another."""
    keys = [bait.public_key(decoy, theft.name)] if theft.role == decoy.role else []
    if holder := decoy.member(theft.role):
        keys.append(bait.public_key(decoy, theft.name, holder))
    elif entry := decoy.entry:
        # A view lists the key of one front only, which then stands for that of each linked front.
        inward = [e for e in decoy.site.links if e.to_user == user and decoy.plays(e.to_role)]
        if any(e.user == theft.name and e.role in (theft.role.lower(), FRONT) for e in inward):
            keys += (bait.public_key(decoy, e.user, entry) for e in inward if entry.plays(e.role))
    return {key.split()[1] for key in keys}


def home_of(persona: Persona, user: str) -> str | None:
    """Only root and the persona's own accounts can be the end of a link."""
    account = persona.accounts.get(user)
    return account.home_of(user) if account else "/root" if user == "root" else None


def with_links(persona: Persona, roles: Collection[str], links: Iterable[Link]) -> Persona:
    """Add the files that the links of `roles` need, where the persona does not have them."""
    files = dict(persona.files)

    def provide(user: str, name: str, field: str, rest: str = "", mode: str = "600") -> None:
        directory = f"{home_of(persona, user)}/.ssh"
        files.setdefault(directory, File(mode="700", owner=user))
        path, text = f"{directory}/{name}", f"{{{{{field} {user}}}}}"
        if path not in files:
            files[path] = File(text=text + rest, mode=mode)
        elif (own := files[path].text) is not None and text not in own:
            is_list = not rest
            kept = own + "\n" * (own[-1:] not in "\n") if is_list else ""
            files[path] = files[path].model_copy(update={"text": kept + text + rest})

    for link in links:
        if link.role in roles and home_of(persona, link.user):
            provide(link.user, "id_ed25519", "private_key", "\n")
            comment = f" {link.user}@{{{{hostname}}}}\n"
            provide(link.user, "id_ed25519.pub", "public_key", comment, "644")
            provide(link.user, "config", "ssh_config")
            provide(link.user, "known_hosts", "known_hosts")
        if link.to_role in roles and home_of(persona, link.to_user):
            provide(link.to_user, "authorized_keys", "authorized_keys")
    return persona.model_copy(update={"files": files})
