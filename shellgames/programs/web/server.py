"""nginx: which file answers a request, and the lines that it leaves in the logs."""

import email.utils
import gzip
import os
import posixpath
import re
import time
import urllib.parse
from http import HTTPStatus

from shellgames.events import WebRequest
from shellgames.kernel.opening import note_reading
from shellgames.kernel.streams import Stream
from shellgames.posix.text import decode, encode
from shellgames.programs.network import http
from shellgames.programs.network.daemon import Daemon
from shellgames.programs.network.http import BadMessage, Request, Response
from shellgames.programs.network.servers import server
from shellgames.programs.web import configuration, php
from shellgames.programs.web.configuration import Block

REDIRECTIONS = 10  # within the server, for one request
_DIRECTORY = "/etc/nginx"


@server("nginx")
class WebServer(Daemon):
    service = "nginx"
    account = "www-data"
    name = "nginx/1.22.1"
    _request = Request()

    async def serve(self, stream: Stream) -> None:
        """Answer one request, and hang up."""
        settings = self._settings()
        try:
            request = self._request = await http.read_request(stream)
        except BadMessage as error:
            if not error.args[0]:
                return
            line, response = error.args[0], self._refusal(settings, HTTPStatus.BAD_REQUEST)
        else:
            line, response = request.line, await self._answer(settings, request)
        if self._request.version == "HTTP/1.0" or response.status == HTTPStatus.BAD_REQUEST:
            fields = {**response.fields, "Connection": "close"}
            fields.pop("Transfer-Encoding", None)
            response = response._replace(fields=fields)
        response = _compressed(settings, self._request, response)
        body = b"" if self._request.method == "HEAD" else response.framed_body()
        self._log(line, response.status, len(body))
        await stream.write(response.head() + body)

    def _settings(self) -> Block:
        included = (self.files_in(f"{_DIRECTORY}/{name}") for name in ("conf.d", "sites-enabled"))
        paths = [f"{_DIRECTORY}/nginx.conf", *(path for each in included for path in each)]
        return configuration.parse("\n".join(map(self.text_of, paths)))

    def _signature(self, block: Block) -> str:
        return "nginx" if block.inherited("server_tokens") == ["off"] else self.name

    def _refusal(self, block: Block, status: int, **fields: str) -> Response:
        return http.error_page(status, self._signature(block), **fields)

    async def _answer(self, settings: Block, request: Request) -> Response:
        host = request.fields.get("Host")
        site = settings.server_for((host or "").partition(":")[0])
        written = urllib.parse.unquote(request.target.partition("?")[0], errors="surrogateescape")
        escapes = posixpath.normpath(f"top/{written}").partition("/")[0] != "top"
        if escapes or "\0" in written or (host is None and request.version == "HTTP/1.1"):
            return self._refusal(site, HTTPStatus.BAD_REQUEST)
        outcome: Response | str = written
        for _ in range(REDIRECTIONS):
            if isinstance(outcome, Response):
                return outcome
            path = posixpath.normpath(f"/{outcome.lstrip('/')}").rstrip("/")
            path += "/" * outcome.endswith("/") or "/" * (not path)
            outcome = await self._step(site.location_for(path), path)
        return self._refusal(site, HTTPStatus.INTERNAL_SERVER_ERROR)

    async def _step(self, block: Block, path: str) -> Response | str:
        """Answer for a path, or name the path to go on with."""
        files, root = self.process.files, block.inherited("root", "/var/www/html")[0]
        if "all" in block.inherited("deny"):
            return self._forbid(block, "access forbidden by rule")
        if (returned := block.directives.get("return")) and re.fullmatch(
            r"[2-5][0-9]{2}", returned[0]
        ):
            return self._refusal(
                block, int(returned[0]), **dict(zip(["Location"], returned[1:], strict=False))
            )
        if tries := [each.replace("$uri", path) for each in block.directives.get("try_files", ())]:
            found = (each for each in tries[:-1] if self._exists(root + each))
            if not (chosen := next(found, None)):
                fallback = re.split(r"[?$]", tries[-1])[0]
                return (
                    self._refusal(block, HTTPStatus.NOT_FOUND) if fallback[:1] != "/" else fallback
                )
            path = path if chosen == f"{path}/" else chosen
        if not (inode := files.probe(root + path)):
            return self._refusal(block, HTTPStatus.NOT_FOUND)
        if inode.is_directory:
            return self._directory(block, root, path)
        if (
            not (inode.is_file and inode.permits(files.credentials, os.R_OK))
            or inode.size > http.BODY_BYTES
        ):
            return self._forbid(block, f'open() "{root}{path}" failed (13: Permission denied)')
        if "fastcgi_pass" in block.directives:
            return await self._script(block, root + path)
        if self._request.method not in ("GET", "HEAD"):
            return self._refusal(block, HTTPStatus.METHOD_NOT_ALLOWED)
        note_reading(self.process, root + path, inode)
        modified = {"Last-Modified": email.utils.formatdate(inode.mtime, usegmt=True)}
        page = http.whole(
            HTTPStatus.OK, files.read(root + path), http.content_type(path), **modified
        )
        tags = {"ETag": f'"{int(inode.mtime):x}-{inode.size:x}"', "Accept-Ranges": "bytes"}
        page = _as_asked(self._request, page._replace(fields={**page.fields, **tags}))
        return page.served_by(self._signature(block))

    def _exists(self, path: str) -> bool:
        inode = self.process.files.probe(path)
        return inode is not None and inode.is_directory == path.endswith("/")

    def _directory(self, block: Block, root: str, path: str) -> Response | str:
        if not path.endswith("/"):
            host = self._request.fields.get("Host", "localhost")
            place = f"http://{host}{urllib.parse.quote(encode(path))}/"
            return self._refusal(block, HTTPStatus.MOVED_PERMANENTLY, Location=place)
        indexes = (path + name for name in block.inherited("index", "index.html"))
        found = next((each for each in indexes if self._exists(root + each)), None)
        return found or self._forbid(block, f'directory index of "{root}{path}" is forbidden')

    async def _script(self, block: Block, path: str) -> Response:
        services = self.process.memory.machine.services.items()
        if not any(state.running for name, state in services if name.endswith("-fpm")):
            return self._refusal(block, HTTPStatus.BAD_GATEWAY)
        return (await php.run(self, path, self._request)).served_by(self._signature(block))

    def _forbid(self, block: Block, reason: str) -> Response:
        worker, request = self.service_state.pid + 1, self._request
        host = _escaped(request.fields.get("Host", ""))
        self.process.memory.machine.log_line(
            "error",
            f"{time.strftime('%Y/%m/%d %H:%M:%S', time.gmtime())} [error] {worker}#{worker}: "
            f"*{self.process.pid} {_escaped(reason, keep=chr(34))}, client: {self.peer}, server: , "
            f'request: "{_escaped(request.line)}", host: "{host}"',
        )
        return self._refusal(block, HTTPStatus.FORBIDDEN)

    def _log(self, line: str, status: int, size: int) -> None:
        request, stamp = self._request, time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())
        referrer, agent = (_escaped(request.fields.get(n, "-")) for n in ("Referer", "User-Agent"))
        entry = f'"{_escaped(line)}" {status:d} {size} "{referrer}" "{agent}"'
        self.process.memory.machine.log_line("access", f"{self.peer} - - [{stamp}] {entry}")
        data = decode(request.body[:4096]) or None
        self.process.emit(WebRequest(request.method, request.target[:4096], int(status), data))


@server("apache2")
class Apache(WebServer):
    """It serves /var/www/html, and its configuration is not read."""

    service = "apache2"
    name = "Apache/2.4.65 (Debian)"

    def _settings(self) -> Block:
        return Block()


def _as_asked(request: Request, page: Response) -> Response:
    """Apply `If-None-Match`, `If-Modified-Since` and a single `Range` to a static file."""
    asked, fields, size = request.fields, dict(page.fields), len(page.body)
    pairs = ("If-None-Match", "ETag"), ("If-Modified-Since", "Last-Modified")
    if any(asked.get(condition) == fields[name] for condition, name in pairs):
        kept = {name: fields[name] for name in ("Last-Modified", "Connection", "ETag")}
        return Response(HTTPStatus.NOT_MODIFIED, b"", kept)
    span = re.fullmatch(r"bytes=([0-9]{1,12})-([0-9]{0,12})", asked.get("Range", ""))
    if not (span and (part := page.body[int(span[1]) : int(span[2] or size) + 1])):
        return page
    del fields["Accept-Ranges"]
    place = f"bytes {int(span[1])}-{int(span[1]) + len(part) - 1}/{size}"
    fields |= {"Content-Length": str(len(part)), "Content-Range": place}
    return Response(HTTPStatus.PARTIAL_CONTENT, part, fields)


def _compressed(settings: Block, request: Request, page: Response) -> Response:
    is_wanted = (
        "gzip" in request.fields.get("Accept-Encoding", "") and request.version == "HTTP/1.1"
    )
    is_fit = page.content_type == "text/html" and page.status in (200, 403, 404)
    if (
        not (is_wanted and is_fit and settings.inherited("gzip") == ["on"])
        or len(page.body) > 1 << 20
    ):
        return page
    fields = {name: text for name, text in page.fields.items() if name != "Content-Length"}
    fields |= {"Transfer-Encoding": "chunked", "Content-Encoding": "gzip"}
    return page._replace(body=gzip.compress(page.body, 1, mtime=0), fields=fields)


def _escaped(text: str, keep: str = "") -> str:
    raw = encode(text[:1024]).decode("latin-1")
    return re.sub(r'[^ -~]|["\\]', lambda c: c[0] if c[0] in keep else f"\\x{ord(c[0]):02X}", raw)
