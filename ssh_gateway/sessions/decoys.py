"""Which persona each address wears."""

import hashlib
import ipaddress

from pydantic import Field, IPvAnyNetwork

from shellgames.personas import build_image, load_persona
from shellgames.settings import Settings


class PersonaSettings(Settings):
    use: tuple[str, ...] = Field(
        ("web",), min_length=1, description="Names or files. Each address gets one, for good."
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


class Decoys:
    """Building one checks every persona, and raises `OperatorError` for a bad one."""

    def __init__(self, settings: PersonaSettings) -> None:
        images = {name: build_image(load_persona(name)) for name in settings.names}
        self.images = {image.digest: image.dump() for image in images.values()}
        self._mix = [images[name].digest for name in settings.use]
        narrowest_first = sorted(settings.at, key=lambda block: -block.prefixlen)
        self._blocks = {block: images[settings.at[block]].digest for block in narrowest_first}

    def image_for(self, host: str, secret: bytes) -> str:
        """Return the digest of the image that a new view of this address starts from."""
        for block, digest in self._blocks.items():
            if ipaddress.ip_address(host) in block:
                return digest
        draw = hashlib.blake2b(host.encode(), key=secret, digest_size=8, person=b"persona")
        return self._mix[int.from_bytes(draw.digest()) % len(self._mix)]
