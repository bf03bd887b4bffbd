"""Laying out a site and naming its hosts. Every choice follows from the farm's secret."""

import hashlib
import hmac
import ipaddress
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from shellgames.memory import bait
from shellgames.memory.decoy import Decoy
from shellgames.memory.persona import Persona
from shellgames.memory.site import ROUTER, Link, Member, Site

DEFAULT_ROLES = {"db": "database", "workstation": "workstation"}
DEFAULT_LINKS = (
    "deploy@web -> deploy@db",
    "ml@gpu -> deploy@db",
    "deploy@db -> deploy@workstation",
    "dba@db -> admin@workstation",
    "admin@workstation -> root@db",
    "admin@workstation -> root@front",
)
APPLIANCES = ("mirror", "mail", "backup", "git", "balancer")
MEMBER_HOSTS = range(4, 64)  # of the subnet
FRONT_HOSTS = range(64, 251)
_TRIES = 12  # at one width of number, or in the first subnet
_COMPANY_STARTS = ("al", "bren", "cor", "dal", "el", "fen", "hal", "kes", "lum", "nor", "tav")
_COMPANY_ENDS = ("vara", "dex", "mont", "tica", "wick", "lio", "stad", "nova", "ridge", "eon")
_UNPLACED = Site("", ipaddress.IPv4Network("10.0.0.0/24"), (), ())


def seed_of(secret: bytes, address: str) -> bytes:
    """Nothing that a host shows reveals the secret."""
    return hmac.digest(secret, f"decoy {address}".encode(), "sha256")[:16]


def draws_of(secret: bytes, address: str) -> Decoy:
    return Decoy(address, "", seed_of(secret, address), _UNPLACED)


def hostnames(secret: bytes, address: str, patterns: Sequence[str]) -> Iterator[str]:
    """Yield names for a host without end, the best first, for its caller to take a free one."""
    draws = draws_of(secret, address)
    for attempt in itertools.count():
        purpose, wider = f"name, try {attempt}" if attempt else "name", attempt // _TRIES
        pattern = draws.choice(purpose, patterns)
        if wider:
            head, mark, tail = pattern.rpartition("#")
            pattern = f"{head}{'#' * (wider + 1)}{tail}" if mark else pattern + "#" * wider
        yield _numbered(draws, purpose, pattern)


def _numbered(draws: Decoy, purpose: str, pattern: str) -> str:
    def digits(run: re.Match[str]) -> str:
        width = len(run[0])
        number = draws.number(f"{purpose} {run.start()}", 1, max(9, 4 * 10 ** (width - 1)))
        return f"{number:0{width}}"

    return re.sub("#+", digits, pattern)


def shows_itself(address: str) -> bool:
    """Say whether a server could have `address` as its own IPv4 address."""
    parsed = ipaddress.ip_address(address.partition("%")[0])
    return not (parsed.version == 6 or parsed.is_loopback or parsed.is_unspecified)


def inside_addresses(secret: bytes, address: str, site: Site) -> Iterator[str]:
    """Yield private addresses for a front that cannot show its own, likewise."""
    draws, third = draws_of(secret, address), site.subnet.network_address.packed[2]
    for attempt in itertools.count():
        spread = min(2 ** (attempt // _TRIES) - 1, 255)
        subnet = (third + draws.number(f"subnet, try {attempt}", 0, spread)) % 256
        yield str(site.network[subnet << 8 | draws.choice(f"host, try {attempt}", FRONT_HOSTS)])


def default_domain(secret: bytes) -> str:
    """`.internal` is reserved for private use, so the name is no real organisation's."""
    draws = draws_of(secret, "site")
    return f"{draws.choice('start', _COMPANY_STARTS)}{draws.choice('end', _COMPANY_ENDS)}.internal"


def default_subnet(
    secret: bytes, avoided: Sequence[ipaddress.IPv4Network] = ()
) -> ipaddress.IPv4Network:
    draws = draws_of(secret, "site")
    first, third = draws.number("network", 8, 60), draws.number("subnet", 1, 40)
    networks = [*(f"10.{first + step}" for step in range(3)), "172.22", "192.168"]
    free = (
        each
        for each in networks
        if not any(map(ipaddress.IPv4Network(f"{each}.0.0/16").overlaps, avoided))
    )
    return ipaddress.IPv4Network(f"{next(free, networks[0])}.{third}.0/24")


def plan_members(
    secret: bytes,
    subnet: ipaddress.IPv4Network,
    roles: Mapping[str, Sequence[str]],
    appliances: Iterable[str],
    placed: Mapping[str, str] | None = None,
) -> list[Member]:
    """Give hosts addresses and names. `roles` has name patterns; those in `placed` stay there."""
    addresses = {**(placed or {}), ROUTER: str(subnet[1])}
    members = []
    for role in dict.fromkeys([ROUTER, *roles, *appliances]):
        if role not in addresses:
            free = {str(subnet[number]) for number in MEMBER_HOSTS} - {*addresses.values()}
            addresses[role] = min(
                free, key=lambda each: hashlib.sha256(secret + f"{role} {each}".encode()).digest()
            )
        address = addresses[role]
        if role in roles:
            name = next(hostnames(secret, address, roles[role]))
            members.append(Member("role", role, address, name, seed_of(secret, address)))
        else:
            name = re.sub(r"[^a-z\d]+", "-", role).strip("-")
            members.append(Member("appliance", role, address, name, seed_of(secret, address)))
    return members


def derive_decoy(secret: bytes, address: str, persona: Persona, source: str = "") -> Decoy:
    """Return the front at `address` of a default site, for use without a gateway and its store."""
    subnet = default_subnet(secret)
    members = plan_members(
        secret, subnet, {role: [f"{role}##"] for role in DEFAULT_ROLES}, APPLIANCES
    )
    site = Site(
        default_domain(secret),
        subnet,
        tuple(_with_host_key(secret, each) for each in members),
        tuple(map(Link.parse, DEFAULT_LINKS)),
    )
    inside = address if shows_itself(address) else next(inside_addresses(secret, address, site))
    name, seed = next(hostnames(secret, address, persona.host.names)), seed_of(secret, address)
    front = _with_host_key(secret, Member("front", persona.name, inside, name, seed))
    return Decoy(address, name, seed, site, persona.name, inside, source, front)


def _with_host_key(secret: bytes, member: Member) -> Member:
    host = Decoy(member.address, member.hostname, member.seed, _UNPLACED)
    return member._replace(host_key=bait.public_key(host, bait.HOST_KEY))
