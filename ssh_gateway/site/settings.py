"""The `[personas]` and `[site]` tables."""

import ipaddress
import re
from typing import Self

from pydantic import Field, IPvAnyNetwork, field_validator, model_validator

from shellgames.memory.site import FRONT, ROUTER, Link
from shellgames.personas.planning import DEFAULT_LINKS, DEFAULT_ROLES
from shellgames.settings import Settings

MOST_ROLES = 16
_LABEL = r"[a-z]([a-z\d-]{0,30}[a-z\d])?"
_PRIVATE = [*map(ipaddress.IPv4Network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"))]


class PersonaSettings(Settings):
    use: tuple[str, ...] = Field(
        ("web",),
        min_length=1,
        description="Names or files. An address gets one at its first visit, and keeps it.",
    )
    at: dict[IPvAnyNetwork, str] = Field(
        {}, description="The persona of single addresses or blocks; the narrowest match wins."
    )
    mirror: str | None = Field(
        None, description="The Debian mirror to build images from, instead of each persona's own."
    )

    @property
    def names(self) -> list[str]:
        return [*dict.fromkeys([*self.use, *self.at.values()])]


class SiteSettings(Settings):
    domain: str | None = Field(None, description="Unset: an invented name under `.internal`.")
    subnet: ipaddress.IPv4Network | None = Field(
        None, description="The private /24 behind the decoys. Unset: chosen at the first start."
    )
    roles: dict[str, str] = Field(
        DEFAULT_ROLES, description="The hosts of that subnet, each with its persona."
    )
    links: tuple[str, ...] | None = Field(
        None, description="Whose key opens what, such as `deploy@web -> deploy@db`."
    )
    max_depth: int = Field(4, ge=0, le=16, description="Hops in a chain.")
    max_hops: int = Field(1024, ge=0, description="Hops that one outside connection may lead to.")

    @property
    def parsed_links(self) -> tuple[Link, ...]:
        return tuple(map(Link.parse, DEFAULT_LINKS if self.links is None else self.links))

    @field_validator("domain")
    @classmethod
    def _is_domain(cls, text: str | None) -> str | None:
        name = text and text.strip().lower().strip(".")
        if name is not None and not re.fullmatch(
            r"([a-z\d-]{1,63}\.){0,3}[a-z][a-z\d-]{0,62}", name
        ):
            raise ValueError(f"{text!r} is no domain; write it as corp.example")
        return name

    @field_validator("subnet")
    @classmethod
    def _is_private(cls, subnet: ipaddress.IPv4Network | None) -> ipaddress.IPv4Network | None:
        if subnet and not (subnet.prefixlen == 24 and any(map(subnet.subnet_of, _PRIVATE))):
            raise ValueError(f"{subnet} is not a private /24; write it as 10.20.30.0/24")
        return subnet

    @field_validator("roles")
    @classmethod
    def _are_roles(cls, roles: dict[str, str]) -> dict[str, str]:
        named = {role.strip().lower(): persona for role, persona in roles.items()}
        for role in named:
            if role in (FRONT, ROUTER) or not re.fullmatch(_LABEL, role, re.ASCII):
                raise ValueError(f"{role!r} cannot name a role; use a word such as db")
        if len(named) > MOST_ROLES:
            raise ValueError(f"a site has at most {MOST_ROLES} roles; leave some out")
        return named

    @model_validator(mode="after")
    def _links_parse(self) -> Self:
        self.parsed_links  # noqa: B018
        return self
