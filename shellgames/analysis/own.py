"""What is the farm's own, and so no indicator of anybody: its addresses, names and secrets."""

import contextlib
import ipaddress
import re
import socket
from collections.abc import Iterable
from pathlib import Path

from shellgames.addresses import Network, parse_address
from shellgames.log_format import OWN_FILE
from shellgames.memory.bait import HEX_CHARACTERS, digest_of
from shellgames.memory.decoy import PASSWORD_CHARACTERS

MASK = "[bait]"
_RUN = re.compile(rf"[A-Za-z0-9]{{{PASSWORD_CHARACTERS},}}")


class Own:
    def __init__(self) -> None:
        self._networks: set[Network] = set()
        self._domains: set[str] = set()
        self._digests: set[str] = set()
        self._decoys: set[str] = set()

    @classmethod
    def of(cls, data_dirs: Iterable[Path]) -> "Own":
        own = cls()
        for directory in data_dirs:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                for line in (directory / OWN_FILE).read_text(errors="replace").splitlines():
                    own._add(*line.partition(" ")[::2])
        return own

    def _add(self, kind: str, value: str) -> None:
        if kind == "secret":
            self._digests.add(value)
        elif kind == "domain":
            self._domains.add(f".{value}")
        elif kind == "network":
            with contextlib.suppress(ValueError):  # a line that a full disk cut short
                self._networks.add(ipaddress.ip_network(value))

    def add_decoy(self, address: str) -> None:
        """Note a `dst_ip` of the log, which a farm that listens on every address cannot list."""
        self._decoys.add(address)

    def has_host(self, host: str) -> bool:
        name = host.lower().strip("[]").removesuffix(".")
        with contextlib.suppress(OSError, ValueError):
            name = socket.inet_ntoa(socket.inet_aton(name))  # as in 127.1; it looks nothing up
        try:
            address = parse_address(name)
        except ValueError:
            return "." not in name or f".{name}".endswith((*self._domains, ".localhost"))
        is_here = address.is_loopback or address.is_unspecified or str(address) in self._decoys
        return is_here or any(address in each for each in self._networks)

    def has_key(self, line: str) -> bool:
        return any(digest_of(word) in self._digests for word in line.split()[:2])

    def masked(self, text: str) -> str:
        """Replace each bait password and token, even within a longer word."""
        return _RUN.sub(self._masked_run, text) if self._digests else text

    def _masked_run(self, match: re.Match[str]) -> str:
        run = match[0]
        for size in (HEX_CHARACTERS, PASSWORD_CHARACTERS):
            windows = {run[start : start + size] for start in range(len(run) - size + 1)}
            for secret in [each for each in windows if digest_of(each) in self._digests]:
                run = run.replace(secret, MASK)
        return run
