"""GNU wget."""

import posixpath
import re
import string
import time
import urllib.parse
from http import HTTPStatus

from shellgames.memory.files import WRITE_FLAGS
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.network import wget_options
from shellgames.programs.network.fetching import (
    DEFAULT_PORTS,
    URL_CHARACTERS,
    BadUrl,
    Fetched,
    Url,
    endpoint,
    fetch,
    keep,
    proxy_for,
    refused_by,
    request_for,
)
from shellgames.programs.network.hosts import NO_DNS, numeric
from shellgames.programs.network.http import Request, Response
from shellgames.programs.registry import program

BAD_USAGE, FILE_ERROR, NETWORK_FAILURE, SERVER_ERROR = 2, 3, 4, 8
BYTES_PER_S = 3_400_000
URLS_PER_RUN = 100
NUMBERED_COPIES = 1000
KB_PER_DOT_ROW = 50
_BAD_URL = {"host": "Invalid host name", "port": "Bad port number", "user": "Invalid user name"}


@program(
    "wget",
    options=wget_options.OPTIONS,
    lacks="h V",
    failure_status=BAD_USAGE,
    hint="Usage: wget [OPTION]... [URL]...\n\nTry `wget --help' for more options.\n",
)
async def wget(call: Call) -> int:
    wget_options.check(call)
    if "d" in call.options:
        call.write_error("DEBUG output created by Wget 1.21.3 on linux-gnu.\n\n")
    texts = [*call.operands]
    if source := call.options.get("i"):
        try:
            texts += decode(await call.read_file(source)).split(maxsplit=URLS_PER_RUN)
        except OSError as error:
            call.write_error("" if "q" in call.options else f"{source}: {error.strerror}\n")
        if not texts:
            call.write_error("" if "q" in call.options else f"No URLs found in {source}.\n")
            return 0
    if not texts:
        raise UsageError("missing URL", 1)
    document = call.options.get("O")
    if document and wget_options.keeps_files(call) and call.files.probe(document):
        call.write_error(f"File {curly(document)} already there; not retrieving.\n")
        return 1
    try:
        job = _Job(call)
    except OSError as error:
        if error.filename == call.options.get("o"):
            raise Failure(f"{error.filename}: {error.strerror}", 1) from None
        call.write_error(f"{error.filename}: {error.strerror}\n")
        return 1
    statuses = [await job.retrieve(text) for text in texts[:URLS_PER_RUN]]
    return min(filter(None, statuses), key=lambda each: (each == 1, each), default=0)


def _parse_url(text: str) -> Url:
    """Read a URL as wget does, for which `host:path` is FTP, and escape what it escapes."""
    if short := re.fullmatch(r"([^:/]+):(?!//|[0-9]+(?:/|$))(.*)", text, re.DOTALL):
        text = f"ftp://{short[1]}/{short[2]}"
    if re.match(r"\w+://(:[^/@]*)?@[^/]", text):
        raise BadUrl("user")
    safe = string.punctuation.translate(dict.fromkeys(b'"<>\\^`{|}'))
    text = re.sub("%(?![0-9a-fA-F]{2})", "%25", text[:URL_CHARACTERS])
    url = Url.parse(urllib.parse.quote(encode(text), safe))
    if url.scheme == "tftp":
        raise BadUrl("scheme")
    start = url.text.removesuffix(url.target)
    path, mark, query = url.target.partition("?")
    if re.search(r"/\.\.?(/|$)", path):
        path = posixpath.normpath(path).rstrip("/") + "/" * path.endswith(("/", "/.", "/.."))
    start = re.sub(":[0-9]*$", "", start) + f":{url.port}" * (url.port != DEFAULT_PORTS[url.scheme])
    start = start if "@" in start else start.lower()
    return url._replace(text=start + path + mark + query, target=path + mark + query)


def _url_complaint(text: str, part: str) -> str:
    if text.startswith(("/", ":")) or re.match(r"[^:/]*[^-+\w:/][^:/]*://", text):
        return f"{text}: Scheme missing."
    text = text if "://" in text else f"http://{text}"
    scheme, _, rest = text.partition("://")
    if part == "host" and rest.startswith("[") and not re.search(r"^[^/]*\][^:/]", rest):
        return f"{text}: {'Invalid' if ']' in rest else 'Unterminated'} IPv6 numeric address."
    return f"{text}: {_BAD_URL.get(part, f'Unsupported scheme {curly(scheme)}')}."


class _Job:
    def __init__(self, call: Call) -> None:
        self._call = call
        options = self._options = call.options
        self._is_terse = "v" in options.all("n") or "no-verbose" in options
        self._document = options.get("O")
        self._log_path = options.get("o") or options.get("a")
        if "b" in options:
            notice = f"Continuing in background, pid {call.memory.machine.next_pid()}.\n"
            if not (self._log_path or "q" in options):
                self._log_path = self._unused("wget-log")
                notice += f"Output will be written to {curly(self._log_path)}.\n"
            call.stdout.write_now(encode(notice))
        for path in (options.get("o"), self._document):
            if path and path != "-":
                call.files.open(path, WRITE_FLAGS)
        if (cookies := options.get("load-cookies")) and not call.files.probe(cookies):
            self._say(f"Cannot open cookies file {curly(cookies)}: No such file or directory\n")

    async def retrieve(self, text: str) -> int:
        try:
            url = _parse_url(text)
        except BadUrl as error:
            self._say(f"{_url_complaint(text, error.args[0])}\n")
            return 1
        path = self._document or self._local_name(url)
        if (
            wget_options.keeps_files(self._call)
            and not self._document
            and self._call.files.probe(path)
        ):
            self._tell(f"File {curly(path)} already there; not retrieving.\n\n")
            return 0
        if not (self._document or "c" in self._options or "N" in self._options):
            path = self._unused(path)
        if "spider" in self._options:
            self._tell("Spider mode enabled. Check if remote file exists.\n")
        shown = url.text.replace(f":{url.password}@", ":*password*@", 1)
        self._tell(f"--{_now()}--  {shown}\n")
        if url.scheme.startswith("ftp"):
            self._tell(f"           => {curly(path if url.file_name else '.listing')}\n")
        try:
            request = await self._request(url)
        except OSError as error:
            source = curly(self._options.get("post-file") or self._options.get("body-file", ""))
            self._say(f"BODY data file {source} missing: {error.strerror}\n")
            return FILE_ERROR
        proxy = self._proxy(url)
        refusal = proxy and refused_by(self._call, proxy, url)
        fetched = refusal or await fetch(self._call, url, request)
        self._tell_connection(proxy if proxy and refusal else url, fetched)
        await self._call.checkpoint()
        if fetched.response is None:
            return NETWORK_FAILURE
        keep(self._call, url, fetched, None if path == "-" else path)
        return await self._receive(url, fetched.response, path)

    def _proxy(self, url: Url) -> Url | None:
        text = "" if "no-proxy" in self._options else proxy_for(self._call, url)
        try:
            return Url.parse(text) if text else None
        except BadUrl:
            return None

    async def _request(self, url: Url) -> Request:
        options, data = self._options, self._options.get("post-data")
        data = options.get("body-data") if data is None else data
        body = None if data is None else encode(data)
        if source := options.get("post-file") or options.get("body-file"):
            body = await self._call.read_file(source)
        request = request_for(url, options.get("U", "Wget/1.21.3"), options.get("method"), body)
        given = (each.partition(":") for each in options.all("header") if each)
        fields = {name.title(): value.strip() for name, _, value in given}
        return request._replace(fields={**request.fields, **fields})

    def _tell_connection(self, url: Url, fetched: Fetched) -> None:
        place = endpoint(url.host, url.port)
        if numeric(url.host) != url.host:
            self._tell(f"Resolving {url.host} ({url.host})... ")
            if fetched.address is None:
                self._tell(f"failed: {NO_DNS}.\n")
                self._say(f"wget: unable to resolve host address {curly(url.host)}\n")
                return
            self._tell(f"{fetched.address}\n")
            place = f"{url.host} ({url.host})|{fetched.address}|:{url.port}"
        self._tell(f"Connecting to {place}... ")
        if fetched.response:
            self._tell("connected.\n")
        else:
            self._say("failed: Connection refused.\n")

    async def _receive(self, url: Url, response: Response, path: str) -> int:
        size = len(response.body)
        headers = "".join(f"\n  {line}" for line in response.headers())
        answer = headers if "S" in self._options else response.status_line
        self._tell(f"HTTP request sent, awaiting response... {answer}\n")
        if response.status >= HTTPStatus.BAD_REQUEST:
            self._say(f"{_now()} ERROR {response.status:d}: {response.reason}.\n")
            self._tell("\n")
            return SERVER_ERROR
        rounded = f" ({_rounded(size, 1)})" if size >= 1024 else ""
        self._tell(f"Length: {size}{rounded} [{response.content_type}]\n")
        if "spider" in self._options:
            self._tell("Remote file exists.\n\n")
            return 0
        try:
            self._store(path, response.body)
        except OSError as error:
            self._say(
                f"{path}: {error.strerror}\n\nCannot write to {curly(path)} ({error.strerror}).\n"
            )
            return FILE_ERROR
        self._tell(f"Saving to: {curly('STDOUT' if path == '-' else path)}\n")
        if path == "-":
            await self._call.write(response.body)
        self._tell(f"\n{self._progress(posixpath.basename(path), size)}\n\n")
        outcome = "written to stdout" if path == "-" else f"{curly(path)} saved"
        self._tell(f"{_now()} ({BYTES_PER_S / 2**20:.2f} MB/s) - {outcome} [{size}/{size}]\n\n")
        if self._is_terse:
            self._say(f'{_now()} URL:{url.text} [{size}/{size}] -> "{path}" [1]\n')
        return 0

    def _store(self, path: str, body: bytes) -> None:
        if prefix := self._options.get("P"):
            self._call.files.make_directory(prefix, parents=True)
        if path != "-":
            self._call.files.write(path, body, append=bool(self._document))

    def _progress(self, name: str, size: int) -> str:
        elapsed = f"{round(size / BYTES_PER_S, 3 if size < BYTES_PER_S / 100 else 1):g}s"
        terminal = self._call.process.terminal
        if terminal is None or self._log_path or not self._call.stderr.is_terminal:
            return _dots(size, elapsed)
        width = max(min(terminal.columns, 2000), 60)
        label, bar = name[: width // 4 - 1].ljust(width // 4), "=" * (width - width // 4 - 41)
        speed = f"{BYTES_PER_S / 2**20:.2f}MB/s" if size > BYTES_PER_S / 5 else "--.-KB/s"
        return f"\r{label}100%[{bar}>] {_rounded(size, 2):>7}  {speed}    in {elapsed:<8}"

    def _local_name(self, url: Url) -> str:
        query = "".join(url.target.partition("?")[1:]).replace("/", "%2F")
        name = urllib.parse.unquote(url.file_name.replace("%2F", "%252F"), errors="surrogateescape")
        name = name if name.isprintable() and "/" not in name else url.file_name
        return posixpath.join(self._options.get("P", ""), (name or "index.html") + query)

    def _unused(self, path: str) -> str:
        names = (f"{path}.{number}" if number else path for number in range(NUMBERED_COPIES))
        return next((name for name in names if not self._call.files.probe(name)), path)

    def _tell(self, text: str) -> None:
        """Log what -nv leaves out."""
        if not self._is_terse:
            self._say(text)

    def _say(self, text: str) -> None:
        if "q" in self._options:
            return
        if self._log_path and self._log_path != "-":
            self._call.files.write(self._log_path, encode(text), append=True)
        else:
            self._call.write_error(text)


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime())


def _rounded(size: int, decimals: int) -> str:
    if size < 1024:
        return str(size)
    value, unit = (size / 2**20, "M") if size >= 2**20 else (size / 1024, "K")
    return f"{value:.{decimals if value < 10 or decimals > 1 else 0}f}{unit}"


def _dots(size: int, elapsed: str) -> str:
    rows = []
    for start in range(0, size // 1024 + 1, KB_PER_DOT_ROW):
        dots = ("." * min(size // 1024 - start, KB_PER_DOT_ROW)).ljust(KB_PER_DOT_ROW)
        groups = " ".join(dots[at : at + 10] for at in range(0, KB_PER_DOT_ROW, 10))
        percent = min(100, (start + KB_PER_DOT_ROW) * 1024 * 100 // max(size, 1))
        rows.append(f"{start:6}K {groups}{percent:3}% {BYTES_PER_S / 2**20:.2f}M")
    return " 0s\n".join(rows) + f"={elapsed}"
