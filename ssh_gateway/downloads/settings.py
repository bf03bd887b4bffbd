"""The `[downloads]` section of the configuration."""

from typing import Annotated

from pydantic import Field, field_validator

from shellgames.addresses import parse_network
from shellgames.settings import Settings


class DownloadSettings(Settings):
    enabled: bool = Field(False, description="Let `wget` and `curl` fetch from the internet.")
    ports: tuple[Annotated[int, Field(gt=0, lt=1 << 16)], ...] = Field(
        (80, 443, 8000, 8080, 8443), description="Ports to fetch from; an empty list allows none."
    )
    never: tuple[str, ...] = Field(
        (), description="Your other public addresses or blocks, which are never fetched from."
    )
    max_mb: float = Field(16, gt=0, description="Size of one file.")
    timeout_s: float = Field(30, gt=0, description="Time for one file, with its redirects.")
    at_once: int = Field(16, gt=0, description="Downloads at a time; one source gets a quarter.")
    per_destination: int = Field(
        30, gt=0, description="Connections a minute to one IPv4 /24 or IPv6 /48."
    )
    per_source: int = Field(30, gt=0, description="Downloads a minute for one source.")
    per_gateway: int = Field(300, gt=0, description="Downloads a minute for all sources together.")

    @field_validator("never")
    @classmethod
    def _check_networks(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        for entry in entries:
            parse_network(entry)
        return entries
