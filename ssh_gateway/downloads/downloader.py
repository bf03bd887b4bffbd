"""Fetches the URLs that visitors ask for, within limits that make the farm a poor weapon."""

import asyncio
import errno
import functools
import socket
from collections import Counter
from http import HTTPStatus

import aiohttp
from yarl import URL

from shellgames.addresses import Address, parse_address
from shellgames.token_bucket import TokenBucket
from ssh_gateway.downloads.destinations import (
    is_public,
    is_this_machine,
    neighbourhood,
    own_networks,
)
from ssh_gateway.downloads.settings import DownloadSettings
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.view import View

REDIRECTS = 5
REMEMBERED_RATES = 1 << 16  # sources and destinations, far more than a minute can bring
_REDIRECTING = (301, 302, 303, 307, 308)
# Many malware servers answer only the programs that their victims would use.
_HEADERS = {"User-Agent": "Wget/1.21.3", "Accept": "*/*", "Accept-Encoding": "identity"}


class Refusal(OSError):
    """A download that our own rules stopped. The reason is for the operator."""

    def __init__(self, reason: str) -> None:
        super().__init__(errno.ECONNREFUSED, reason)


class Downloader:
    """A `Download`. All that it sends is a GET of the URL: no body, header or password."""

    def __init__(self, settings: DownloadSettings, gateway: GatewaySettings) -> None:
        self._settings = settings
        self._own = own_networks(settings, gateway)
        self._running: Counter[str] = Counter()  # by source
        self._allowance = functools.lru_cache(REMEMBERED_RATES)(_allowance)

    async def __call__(self, url: str, view: View) -> bytes:
        self._admit(view.source)
        self._running[view.source] += 1
        try:
            async with asyncio.timeout(self._settings.timeout_s), self._client(view) as client:
                return await self._follow(client, URL(url))
        except TimeoutError:
            raise Refusal("it took longer than downloads.timeout_s") from None
        except aiohttp.ClientConnectorError as error:
            raise OSError(errno.ECONNREFUSED, error.os_error.strerror or "no connection") from None
        except ValueError:
            raise Refusal("not a valid URL") from None
        except aiohttp.ClientError:
            raise OSError(errno.ECONNRESET, "the server's answer was broken or cut off") from None
        finally:
            self._running -= Counter([view.source])

    def _admit(self, source: str) -> None:
        settings = self._settings
        source_is_busy = self._running[source] >= max(1, settings.at_once // 4)
        if source_is_busy or self._running.total() >= settings.at_once:
            raise Refusal("over downloads.at_once")
        self._spend("per_source", source, settings.per_source)
        self._spend("per_gateway", "", settings.per_gateway)

    def _spend(self, limit: str, key: str, per_minute: int) -> None:
        if not self._allowance(limit, key, per_minute).take():
            raise Refusal(f"over downloads.{limit}")

    def _client(self, view: View) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            socket_factory=functools.partial(self._socket_for, parse_address(view.host)),
            happy_eyeballs_delay=None,
            force_close=True,  # so that each redirect counts as a connection
            ssl=False,  # the file is untrusted whoever sent it, and few such servers have a CA
        )
        return aiohttp.ClientSession(
            connector=connector,
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    def _socket_for(self, dialled: Address, target: aiohttp.AddrInfoType) -> socket.socket:
        """Every connection starts here, with the address that it will really use."""
        family, kind, protocol, _, endpoint = target
        address = parse_address(endpoint[0])
        if not is_public(address):
            raise Refusal("not a public address")
        if address == dialled or any(address in n for n in self._own) or is_this_machine(address):
            raise Refusal("an address of this farm")
        self._spend("per_destination", neighbourhood(address), self._settings.per_destination)
        return socket.socket(family, kind, protocol)

    async def _follow(self, client: aiohttp.ClientSession, url: URL) -> bytes:
        for _ in range(REDIRECTS + 1):
            if url.scheme not in ("http", "https"):
                raise Refusal("only http and https are fetched")
            if url.port not in self._settings.ports:
                raise Refusal("the port is not in downloads.ports")
            async with client.get(url.with_user(None), allow_redirects=False) as response:
                if response.status not in _REDIRECTING or "Location" not in response.headers:
                    return await self._read(response)
                url = url.join(URL(response.headers["Location"]))
        raise Refusal(f"more than {REDIRECTS} redirects")

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        if response.status != HTTPStatus.OK:
            raise OSError(errno.ENOENT, f"HTTP status {response.status}")
        most, body = self._settings.max_mb * (1 << 20), bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if max(len(body), response.content_length or 0) > most:
                raise Refusal("larger than downloads.max_mb")
        return bytes(body)


def _allowance(limit: str, key: str, per_minute: int) -> TokenBucket:
    """The first two arguments only tell the cached allowances apart."""
    return TokenBucket(per_minute, per_minute / 60)
