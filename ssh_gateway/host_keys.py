"""Each decoy's host keys. The cheap ones are derived; an RSA key is made when it is first used."""

import asyncio
import contextlib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import asyncssh
from cachetools import LRUCache
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from shellgames.memory.keys import ecdsa_key, host_key_seed
from shellgames.personas.host_keys import RsaNumbers
from shellgames.shares.turns import Turns
from ssh_gateway.records.disk import FailureReporter, create_whole

DIRECTORY = "host-keys"
RSA_BITS = 3072
DERIVED = (b"ssh-ed25519", b"ecdsa-sha2-nistp256")
CACHED_KEYS = 1024  # of each kind
WAITING_RSA_KEYS = 32  # past this, a sweep would only queue up work for clients that have left

_PrivateKey = ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey


class HostKeys:
    def __init__(self, secret: bytes, data_dir: Path) -> None:
        self.rsa_keys_made = 0
        self._secret = secret
        self._directory = data_dir / DIRECTORY
        self._rsa: LRUCache[str, asyncssh.SSHKeyPair] = LRUCache(CACHED_KEYS)
        self._waiting: dict[str, asyncio.Future[asyncssh.SSHKeyPair]] = {}
        self._failures = FailureReporter(f"host keys in {self._directory}")
        self._turns = Turns()
        self._maker = ThreadPoolExecutor(1, "host-keys")

    def ready(self, host: str, algorithm: bytes) -> asyncssh.SSHKeyPair | None:
        """Return the key, unless it is an RSA key that has to be awaited from `rsa`."""
        if b"rsa" in algorithm:
            return self._rsa.get(host)
        return _derive(self._secret, host, algorithm)

    async def rsa(self, host: str, source: str) -> asyncssh.SSHKeyPair:
        if not (key := await self._made(host)):
            async with self._turns.of(source):
                key = await self._made(host) or await self._await_new(host, self._path(host))
        self._rsa[host] = key
        return key

    async def rsa_numbers(self, host: str, source: str) -> RsaNumbers:
        pair: Any = await self.rsa(host, source)
        key = pair._key.pyca_key.private_numbers()
        return RsaNumbers(key.public_numbers.n, key.public_numbers.e, key.d, key.iqmp, key.p, key.q)

    async def announced(self, host: str) -> list[asyncssh.SSHKeyPair]:
        """Return the keys to tell a client of after its login, which makes no RSA key."""
        derived = (_derive(self._secret, host, algorithm) for algorithm in reversed(DERIVED))
        return [*filter(None, [await self._made(host)]), *derived]

    def _path(self, host: str) -> Path:
        return self._directory / f"{host}.rsa.pem"

    async def _made(self, host: str) -> asyncssh.SSHKeyPair | None:
        is_on_disk = host not in self._rsa and os.access(self._path(host), os.R_OK)
        if is_on_disk and (key := await asyncio.to_thread(_read, self._path(host))):
            self._rsa[host] = key
        return self._rsa.get(host)

    def close(self) -> None:
        self._maker.shutdown(cancel_futures=True)

    async def _await_new(self, host: str, path: Path) -> asyncssh.SSHKeyPair:
        if host not in self._waiting:
            if len(self._waiting) >= WAITING_RSA_KEYS:
                raise asyncssh.KeyExchangeFailed("too many RSA host keys are being made")
            self._waiting[host] = asyncio.wrap_future(self._maker.submit(self._make, path))
            self._waiting[host].add_done_callback(lambda _: self._waiting.pop(host))
        return await asyncio.shield(self._waiting[host])

    def _make(self, path: Path) -> asyncssh.SSHKeyPair:
        pem = _to_pem(rsa.generate_private_key(65537, RSA_BITS))
        self.rsa_keys_made += 1
        try:
            create_whole(path, [pem])
        except OSError as error:
            self._failures.report(error)
        return _read(path) or _from_pem(pem)  # another gateway process may have been first


@functools.lru_cache(CACHED_KEYS)
def _derive(secret: bytes, host: str, algorithm: bytes) -> asyncssh.SSHKeyPair:
    seed = host_key_seed(secret, algorithm, host)
    if algorithm == b"ssh-ed25519":
        return _from_pem(_to_pem(ed25519.Ed25519PrivateKey.from_private_bytes(seed)))
    return _from_pem(_to_pem(ecdsa_key(seed)))


def _read(path: Path) -> asyncssh.SSHKeyPair | None:
    with contextlib.suppress(OSError, asyncssh.KeyImportError):
        return _from_pem(path.read_bytes())
    return None


def _to_pem(key: _PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _from_pem(pem: bytes) -> asyncssh.SSHKeyPair:
    # The keys are our own, and checking an RSA key's primes takes as long as making them.
    key = asyncssh.import_private_key(pem, unsafe_skip_rsa_key_validation=True)
    return asyncssh.load_keypairs([key])[0]
