"""The `[gateway]` section of the configuration."""

import socket

from pydantic import Field, field_validator

from shellgames.addresses import parse_listen, parse_network
from shellgames.settings import PathSetting, Settings


class GatewaySettings(Settings):
    listen: tuple[str, ...] = Field(
        ("127.0.0.1:2222",),
        min_length=1,
        description="Where to listen, as HOST:PORT. HOST may be a CIDR block.",
    )
    exclude: tuple[str, ...] = Field(
        (), description="Addresses or blocks within `listen` that are no decoys."
    )
    proxies: tuple[str, ...] = Field(
        (), description="Addresses or blocks whose connections start with a PROXY header."
    )
    decoy_address: str | None = Field(
        None, description="HOST:PORT of the one decoy, where NAT hides what a visitor dialled."
    )
    reuse_port: bool = Field(False, description="Share the ports with other gateway processes.")

    logins: tuple[str, ...] = Field((), description="Logins to accept, as USER:PASSWORD.")
    userdb: PathSetting | None = Field(
        None, description="A file of login rules, as Cowrie's userdb.txt."
    )
    accept_after_tries: int | None = Field(
        None, gt=0, description="Accept a source's Nth different password, and remember it."
    )
    keyboard_interactive: bool | None = Field(
        None, description="Offer keyboard-interactive login, whatever the decoy's sshd_config says."
    )
    failure_delay_s: float = Field(
        2, ge=0, le=60, description="About how long a wrong password takes, as with PAM."
    )

    max_connections: int = Field(15_000, gt=0, description="Connections at a time.")
    max_connections_per_source: int = Field(
        1024, gt=0, description="Connections at a time from one IPv4 address or IPv6 /64."
    )
    login_timeout_s: float = Field(120, gt=0, description="Time from connecting to logging in.")
    idle_timeout_s: float = Field(3600, gt=0, description="Silence that ends a connection.")

    sensor: str = Field("", description="The `sensor` field of events; by default the host name.")
    log_file_mb: float = Field(256, gt=0, description="Size at which events.jsonl is rotated.")
    log_files: int = Field(20, gt=0, description="Rotated event logs to keep.")
    log_group: str | int | None = Field(
        None, description="A group, by name or number, that may read the event logs."
    )
    captures_mb: float = Field(4096, ge=0, description="Room for the files that visitors bring.")
    recordings_mb: float = Field(1024, ge=0, description="Room for terminal recordings.")

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        for entry in entries:
            parse_listen(entry)
        return entries

    @field_validator("exclude", "proxies")
    @classmethod
    def _check_networks(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        for entry in entries:
            parse_network(entry)
        return entries

    @field_validator("decoy_address")
    @classmethod
    def _check_decoy_address(cls, text: str | None) -> str | None:
        if text is not None and parse_listen(text).network.num_addresses > 1:
            raise ValueError(f"{text!r} is a block; name one address, as in 10.0.1.17:22")
        return text

    @field_validator("logins")
    @classmethod
    def _check_logins(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        for entry in entries:
            if entry.find(":") < 1:
                raise ValueError(f"{entry!r} is not USER:PASSWORD; write it as root:secret")
        return entries

    @property
    def sensor_name(self) -> str:
        return self.sensor or socket.gethostname()

    @property
    def admits_strangers(self) -> bool:
        """A login policy counts too, since a public port may be forwarded to loopback."""
        return not self.loopback_only or bool(self.userdb or self.accept_after_tries)

    @property
    def loopback_only(self) -> bool:
        """Say whether nobody but this machine's own users can come in."""
        networks = (parse_listen(entry).network for entry in self.listen)
        return not self.proxies and all(network.is_loopback for network in networks)
