"""The `[monitoring]` section of the configuration."""

from pydantic import Field, field_validator

from shellgames.addresses import Endpoint, parse_address, parse_endpoint, parse_listen
from shellgames.settings import Settings

AUTO, OFF = "auto", "off"
USUAL = Endpoint(parse_address("127.0.0.1"), 9722)


class MonitoringSettings(Settings):
    listen: str = Field(
        AUTO,
        description="HOST:PORT of /metrics, /healthz and /readyz, or `off`. "
        f"`auto` is {USUAL.address}:{USUAL.port}, or a free port if that is taken.",
    )

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, text: str) -> str:
        text = text.strip().lower()
        if text not in (AUTO, OFF):
            network = parse_listen(text).network
            if network.prefixlen not in (0, network.max_prefixlen):
                raise ValueError(f"{text!r} is a block; name one address, as in 127.0.0.1:9722")
        return text

    @property
    def endpoint(self) -> Endpoint | None:
        if self.listen in (AUTO, OFF):
            return USUAL if self.listen == AUTO else None
        return parse_endpoint(self.listen)
