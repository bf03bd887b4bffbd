"""The personas of a farm, built: those of its fronts, and those of the roles behind them."""

import functools
import hashlib
import ipaddress
from collections.abc import Mapping
from typing import NamedTuple

from shellgames.errors import OperatorError
from shellgames.kernel.network import open_ports
from shellgames.memory.image import Image
from shellgames.memory.persona import Ssh
from shellgames.memory.site import FRONT
from shellgames.memory.tree import Quota
from shellgames.personas import Persona, derive_decoy, load_persona, open_view
from shellgames.personas.links import home_of, with_links
from shellgames.personas.planning import APPLIANCES
from shellgames.personas.templates import neighbours_in
from shellgames.personas.withholding import ALL, Routes, build_for
from shellgames.posix.text import decode
from ssh_gateway.offer import offer_of
from ssh_gateway.site.settings import PersonaSettings, SiteSettings
from ssh_gateway.sshd_config import login_methods

MOST_APPLIANCES = 32


class Built(NamedTuple):
    """What the gateway keeps of an image, whose tree is large."""

    spec: str  # the name or file that the operator gave
    name: str
    hostnames: tuple[str, ...]
    digest: str
    dumped: bytes
    ports: Mapping[int, str]  # the service at each that is open to the site
    login_methods: tuple[str, ...]
    offer: Ssh


class Decoys:
    """Building one checks every persona and link, and raises `OperatorError` for a bad one."""

    def __init__(
        self, settings: PersonaSettings, site: SiteSettings | None = None, routes: Routes = ALL
    ) -> None:
        self.site = site = site or SiteSettings()
        self.routes = routes
        front_specs = settings.names
        personas = {spec: load_persona(spec) for spec in [*front_specs, *site.roles.values()]}
        roles = {
            spec: {role for role, worn in site.roles.items() if worn == spec}
            | ({FRONT, persona.name.lower()} if spec in front_specs else set())
            for spec, persona in personas.items()
        }
        if site.links is not None:
            _check_links(site, personas, roles)
        self._built: dict[str, Built] = {}
        mentioned = [*APPLIANCES]
        for spec, persona in personas.items():
            image = build_for(with_links(persona, roles[spec], site.parsed_links), routes)
            self._built[spec] = _summary(spec, image)
            texts = (decode(bytes(image.inodes[each].data)) for each in sorted(image.templates))
            mentioned += (role for text in texts for role in neighbours_in(text))
        self.offers = {built.offer for built in self._built.values()}
        self.fronts = [self._built[spec] for spec in front_specs]
        self.roles = {role: self._built[spec] for role, spec in site.roles.items()}
        taken = set[str]().union(*roles.values())
        self.appliances = [role for role in dict.fromkeys(mentioned) if role not in taken]
        if len(self.appliances) > MOST_APPLIANCES:
            raise OperatorError(f"the personas name over {MOST_APPLIANCES} neighbours; name fewer")
        self.images = {each.digest: each.dumped for each in self.fronts}  # every actor loads these
        self._mix = [self._built[spec] for spec in settings.use]
        narrowest_first = sorted(settings.at, key=lambda block: -block.prefixlen)
        self._blocks = {block: self._built[settings.at[block]] for block in narrowest_first}

    def assigned_to(self, address: str) -> Built | None:
        parsed = ipaddress.ip_address(address)
        return next((built for block, built in self._blocks.items() if parsed in block), None)

    @functools.cached_property
    def login_methods(self) -> set[tuple[str, ...]]:
        return {built.login_methods for built in self._built.values()}

    def drawn_for(self, address: str, secret: bytes) -> Built:
        draw = hashlib.blake2b(address.encode(), key=secret, digest_size=8, person=b"persona")
        return self._mix[int.from_bytes(draw.digest()) % len(self._mix)]

    def named(self, spec: str, name: str) -> Built | None:
        """Find a front's persona again, whose file may have moved since."""
        alike = (each for each in self.fronts if each.name == name)
        return self._built.get(spec) or next(alike, None)


def _summary(spec: str, image: Image) -> Built:
    persona = image.persona
    view = open_view(image, derive_decoy(b"", "::1", persona), {}, Quota())
    ports, methods = open_ports(view.machine), login_methods(view)
    dumped = image.dump()  # which gives the digest too
    names = persona.name, persona.host.names
    return Built(spec, *names, image.digest, dumped, ports, methods, offer_of(image))


def _check_links(
    site: SiteSettings, personas: Mapping[str, Persona], roles: Mapping[str, set[str]]
) -> None:
    for link in site.parsed_links:
        for user, role in ((link.user, link.role), (link.to_user, link.to_role)):
            players = [personas[spec] for spec in personas if role in roles[spec]]
            if not players:
                known = ", ".join(sorted(set[str]().union(*roles.values())))
                raise OperatorError(f"site.links: there is no host {role!r}; use one of {known}")
            if not any(home_of(persona, user) for persona in players):
                raise OperatorError(
                    f"site.links: {role} has no account {user!r}; add it to the persona"
                )
