"""The one way in which wget, curl and their kin get a URL's bytes."""

import errno
import ipaddress
import posixpath
import urllib.parse
from http import HTTPStatus
from typing import NamedTuple

from shellgames.events import DownloadFailed
from shellgames.programs.call import Call
from shellgames.programs.network.dialling import connect, look_up
from shellgames.programs.network.hosts import is_inside
from shellgames.programs.network.local_services import (
    WEB_SERVERS,
    Response,
    WebServer,
    content_type,
    error_page,
)

URL_CHARACTERS = 8192
DEFAULT_PORTS = {"http": 80, "https": 443, "ftp": 21, "ftps": 990, "tftp": 69}


class BadUrl(ValueError):
    """Its argument is the part at fault: "scheme", "host" or "port"."""


class Url(NamedTuple):
    text: str  # whole, with its scheme
    scheme: str
    host: str
    port: int
    target: str  # the path and the query
    password: str | None

    @classmethod
    def parse(cls, text: str) -> "Url":
        text = (text if "://" in text else f"http://{text}")[:URL_CHARACTERS]
        try:
            parts = urllib.parse.urlsplit(text)
        except ValueError:
            raise BadUrl("host") from None
        if parts.scheme not in DEFAULT_PORTS:
            raise BadUrl("scheme")
        if not parts.hostname or " " in parts.hostname:
            raise BadUrl("host")
        try:
            port = parts.port or DEFAULT_PORTS[parts.scheme]
        except ValueError:
            raise BadUrl("port") from None
        parts = parts._replace(path=parts.path or "/", fragment="")
        target = parts.path + (f"?{parts.query}" if parts.query else "")
        return cls(parts.geturl(), parts.scheme, parts.hostname or "", port, target, parts.password)

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.target.partition("?")[0])


class Fetched(NamedTuple):
    address: str | None  # None if the name did not resolve
    response: Response | None  # None if there was no connection
    is_remote: bool = False


async def fetch(call: Call, url: Url) -> Fetched:
    """Log the attempt, and ask a web server of the site or else the operator's downloader."""
    process = call.process
    address = look_up(process, call.program, url.host, url.port)
    if address and is_inside(process, address):
        try:
            socket = await connect(process, address, url.port)
        except OSError:
            return Fetched(address, None)
        try:
            if socket.service not in WEB_SERVERS:
                return Fetched(address, None)
            return Fetched(address, await socket.call(WebServer.page, socket.service, url.target))
        finally:
            socket.release()
    try:
        body = await process.login.fetch(url.text)
    except OSError as error:
        process.emit(DownloadFailed(url.text, error.strerror or "failed"))
        if error.errno != errno.ENOENT:
            return Fetched(address, None)
        return Fetched(address or _invented_address(call, url), error_page(HTTPStatus.NOT_FOUND))
    response = Response(HTTPStatus.OK, body, content_type(url.file_name))
    return Fetched(address or _invented_address(call, url), response, is_remote=True)


def keep(call: Call, url: Url, fetched: Fetched, path: str | None) -> None:
    """Hand a download to the operator as evidence. A `path` of None is standard output."""
    if fetched.is_remote and fetched.response:
        place = "-" if path is None else posixpath.normpath(posixpath.join(call.files.cwd, path))
        call.process.login.capture(place, fetched.response.body, url.text)


def _invented_address(call: Call, url: Url) -> str:
    """The downloader tells no address, so show one that could be a content network's."""
    offset = call.memory.machine.decoy.number(f"address of {url.host}", 1, 0xFFFFF)
    return str(ipaddress.IPv4Address("104.16.0.0") + offset)
