"""The one way in which wget, curl and their kin get a URL's bytes."""

import errno
import ipaddress
import posixpath
import re
import urllib.parse
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from shellgames.events import DownloadFailed
from shellgames.programs.call import Call
from shellgames.programs.network import http
from shellgames.programs.network.dialling import connect, look_up
from shellgames.programs.network.hosts import is_inside
from shellgames.programs.network.http import BadMessage, Request, Response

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
    def parse(cls, text: str, ports: Mapping[str, int] = DEFAULT_PORTS) -> "Url":
        text = (text if "://" in text else f"http://{text}")[:URL_CHARACTERS]
        try:
            parts = urllib.parse.urlsplit(text)
        except ValueError:
            raise BadUrl("host") from None
        if parts.scheme not in ports:
            raise BadUrl("scheme")
        if not parts.hostname or " " in parts.hostname or re.search(r"\][^:]", parts.netloc):
            raise BadUrl("host")
        try:
            port = ports[parts.scheme] if parts.port is None else parts.port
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
    greeting: str | None = None  # what a server that speaks no HTTP said


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxy_for(call: Call, url: Url, given: str | None = None) -> str:
    """Return the proxy that an option or the environment names, if it applies."""
    environ = call.environ
    exempt = (environ.get("no_proxy") or environ.get("NO_PROXY", "")).replace(" ", "").split(",")
    if given is None and any(each == "*" or (each and url.host.endswith(each)) for each in exempt):
        return ""
    return environ.get(f"{url.scheme}_proxy", "") if given is None else given


def refused_by(call: Call, proxy: Url, url: Url) -> Fetched | None:
    """No decoy runs a proxy, so one of the site refuses. Any other is passed over."""
    address = look_up(call.process, call.program, proxy.host, proxy.port)
    if not (address and is_inside(call.process, address)):
        return None
    call.process.emit(DownloadFailed(url.text, "the proxy refused the connection"))
    return Fetched(address, None)


def request_for(
    url: Url, agent: str, method: str | None = None, body: bytes | None = None
) -> Request:
    host = url.host if url.port == DEFAULT_PORTS.get(url.scheme) else f"{url.host}:{url.port}"
    fields = {"Host": host, "User-Agent": agent, "Accept": "*/*"}
    if body is not None:
        fields["Content-Length"] = str(len(body))
        fields["Content-Type"] = "application/x-www-form-urlencoded"
    return Request(method or ("GET" if body is None else "POST"), url.target, fields, body or b"")


async def fetch(call: Call, url: Url, request: Request | None = None) -> Fetched:
    """Log the attempt, and ask a web server of the site or else the operator's downloader."""
    process, request = call.process, request or request_for(url, "Wget")
    address = look_up(process, call.program, url.host, url.port)
    if address and is_inside(process, address):
        return await _ask(call, address, url, request)
    if url.scheme not in DEFAULT_PORTS:
        process.emit(DownloadFailed(url.text, "unsupported scheme"))
        return Fetched(address, None)
    try:
        body = await process.login.fetch(url.text)
    except OSError as error:
        method = None if request.method == "GET" else request.method
        process.emit(DownloadFailed(url.text, error.strerror or "failed", method))
        if error.errno != errno.ENOENT:
            return Fetched(address, None)
        return Fetched(
            address or _invented_address(call, url), http.error_page(HTTPStatus.NOT_FOUND)
        )
    response = http.whole(HTTPStatus.OK, body, http.content_type(url.file_name)).served_by("nginx")
    return Fetched(address or _invented_address(call, url), response, is_remote=True)


async def _ask(call: Call, address: str, url: Url, request: Request) -> Fetched:
    try:
        socket = await connect(call.process, address, url.port)
    except OSError:
        return Fetched(address, None)
    try:
        await socket.write(http.head_of(request.headers()) + request.body)
        return Fetched(address, await http.read_response(socket, request.method))
    except (BadMessage, OSError) as error:
        return Fetched(address, None, greeting="" if isinstance(error, OSError) else error.args[0])
    finally:
        socket.release()


def keep(call: Call, url: Url, fetched: Fetched, path: str | None) -> None:
    """Hand a download to the operator as evidence. A `path` of None is standard output."""
    if fetched.is_remote and fetched.response:
        place = "-" if path is None else posixpath.normpath(posixpath.join(call.files.cwd, path))
        call.process.login.capture(place, fetched.response.body, url.text)


def _invented_address(call: Call, url: Url) -> str:
    """The downloader tells no address, so show one that could be a content network's."""
    offset = call.memory.machine.decoy.number(f"address of {url.host}", 1, 0xFFFFF)
    return str(ipaddress.IPv4Address("104.16.0.0") + offset)
