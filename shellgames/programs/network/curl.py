"""curl."""

import base64
import itertools
import posixpath
import re
import secrets
import urllib.parse
from http import HTTPStatus

from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.network import url_globs
from shellgames.programs.network.curl_options import READ_ERROR, parse, warn
from shellgames.programs.network.fetching import (
    DEFAULT_PORTS,
    URL_CHARACTERS,
    BadUrl,
    Fetched,
    Url,
    fetch,
    keep,
    proxy_for,
    refused_by,
    request_for,
)
from shellgames.programs.network.hosts import numeric
from shellgames.programs.network.http import Request, Response
from shellgames.programs.packages.owners import package_version
from shellgames.programs.registry import program

URLS_PER_RUN = 100
REDIRECTIONS = 50
BYTES_PER_S = 3_400_000
WRITE_ERROR = 23
_UNREADABLE = "Failed to open/read local data from file/application"
_HINT = "curl: try 'curl --help' or 'curl --manual' for more information\n"
_PORTS = DEFAULT_PORTS | {"dict": 2628, "gopher": 70, "imap": 143, "ldap": 389, "mqtt": 1883}
_PORTS |= {"pop3": 110, "rtsp": 554, "scp": 22, "sftp": 22, "smb": 445, "smtp": 25, "telnet": 23}
_PORTS |= {"imaps": 993, "ldaps": 636, "pop3s": 995, "smtps": 465}
_PROXIES = ("x", "socks4", "socks4a", "socks5", "socks5-hostname", "proxy1.0")
_PROXY_PORTS = dict.fromkeys(["http", "https", "socks4", "socks4a", "socks5", "socks5h"], 1080)
_DATA = ("d", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json")
_METHODS = {  # in the order in which a clash names them
    "PUT (-T, --upload-file)": ("T",),
    "POST (-d, --data)": _DATA,
    "multipart formpost (-F, --form)": ("F", "form-string"),
    "HEAD (-I, --head)": ("I",),
}
_BAD_URL = "URL using bad/illegal format or missing URL"
_METER_HEADING = (
    "  % Total    % Received % Xferd  Average Speed   Time    Time     Time  Current\n"
    "                                 Dload  Upload   Total   Spent    Left  Speed\n"
)
_BINARY_WARNING = (
    'Warning: Binary output can mess up your terminal. Use "--output -" to tell \n'
    'Warning: curl to output it to your terminal anyway, or consider "--output \n'
    'Warning: <FILE>" to save to a file.\n'
)
_VERSION = (
    "curl 7.88.1 (x86_64-pc-linux-gnu) libcurl/7.88.1 OpenSSL/{openssl} zlib/1.2.13 brotli/1.0.9 "
    "zstd/1.5.4 libidn2/2.3.3 libpsl/0.21.2 (+libidn2/2.3.3) libssh2/1.10.0 nghttp2/1.52.0 "
    "librtmp/2.3 OpenLDAP/2.5.13\nRelease-Date: 2023-02-20, security patched: {curl}\n"
    "Protocols: dict file ftp ftps gopher gophers http https imap imaps ldap ldaps mqtt pop3 pop3s "
    "rtmp rtsp scp sftp smb smbs smtp smtps telnet tftp\nFeatures: alt-svc AsynchDNS brotli "
    "GSS-API HSTS HTTP2 HTTPS-proxy IDN IPv6 Kerberos Largefile libz NTLM NTLM_WB PSL SPNEGO SSL "
    "threadsafe TLS-SRP UnixSockets zstd\n"
)


class _TransferError(Exception):
    def __init__(self, code: int, message: str = "") -> None:
        self.code, self.message = code, message


@program(
    "curl",
    failure_status=2,
    hint=_HINT,
    short_name=True,
)
async def curl(call: Call) -> int:
    await parse(call)
    options = call.options
    if asked := options.last_of("h", "M"):
        raise Unsupported(f"option -{asked}: is unknown")
    if "V" in options:
        machine = call.memory.machine
        openssl = package_version(machine, "libssl3").partition("-")[0]
        await call.write(_VERSION.format(openssl=openssl, curl=package_version(machine, "curl")))
        return 0
    if not (texts := [*call.operands, *options.all("url")]):
        raise UsageError("no URL specified!" if call.arguments else "")
    _check_methods(call)
    if "J" in options and options.last_of("i", "I"):
        raise UsageError("showing headers and --remote-header-name cannot be combined")
    usual = ("O", "") if "remote-name-all" in options else None
    outputs = iter([given for given in options.given if given[0] in ("o", "O")])
    transfers = (
        (text, output)
        for pattern, output in zip(
            texts, itertools.chain(outputs, itertools.repeat(usual)), strict=False
        )
        for text in ([pattern] if "g" in options else url_globs.expand(pattern[:URL_CHARACTERS]))
    )
    try:
        for text, output in itertools.islice(transfers, URLS_PER_RUN):
            call.status, response = 0, None
            try:
                response = await _transfer(call, text, output)
            except _TransferError as error:
                _report(call, error.code, error.message)
            await call.write(_write_out(call, text, response))
    except url_globs.BadGlob as error:
        _report(call, 3, str(error))
    return call.status


def _report(call: Call, code: int, message: str) -> None:
    if message and ("s" not in call.options or "S" in call.options):
        call.warn(f"({code}) {message}")
    call.status = code


def _check_methods(call: Call) -> None:
    asked = [name for name, keys in _METHODS.items() if call.options.last_of(*keys)]
    if len(asked) > 1 and "G" not in call.options:
        both = " and ".join(asked[:2])
        warn(call, f"You can only select one HTTP request method! You asked for both {both}.")
        raise Failure("")


async def _upload(call: Call, path: str) -> bytes:
    try:
        return await call.read_file(path)
    except OSError:
        if "T" in call.options:
            call.write_error(f"curl: Can't open '{path}'!\n{_HINT}")
        raise _TransferError(READ_ERROR, _UNREADABLE) from None


async def _form(call: Call, boundary: str) -> bytes:
    body = bytearray()
    for field in call.options.all("F"):
        name, _, value = field.partition("=")
        head, path = f'Content-Disposition: form-data; name="{name}"', value[1:].partition(";")[0]
        if value.startswith("@"):
            head += f'; filename="{posixpath.basename(path)}"'
            head += "\r\nContent-Type: application/octet-stream"
        content = await _upload(call, path) if value.startswith(("@", "<")) else encode(value)
        body += encode(f"--{boundary}\r\n{head}\r\n\r\n") + content + b"\r\n"
        call.require_memory(len(body))
    return bytes(body) + encode(f"--{boundary}--\r\n")


async def _transfer(call: Call, text: str, output: tuple[str, str] | None) -> Response:
    options = call.options
    if text.lower().startswith("file:/"):
        return await _local_transfer(call, text, output)
    url = _url(text)
    _check_request(call, url)
    path = _destination(call, url, output)
    to_terminal = path in (None, "-") and call.stdout.is_terminal
    has_meter = not (to_terminal or any(key in options for key in ("s", "#", "no-progress-meter")))
    request = await _request(call, url)
    if has_meter:
        call.write_error(_METER_HEADING + _meter(0))
    if (proxy := _proxy(call, url)) and (refusal := refused_by(call, proxy, url)):
        fetched, url = refusal, proxy
    elif options.last_of("unix-socket", "abstract-unix-socket"):
        fetched = Fetched(url.host, None)
    else:
        fetched = await fetch(call, url, request)
    earlier = b""
    for _ in range(REDIRECTIONS * ("L" in options)):
        if not (fetched.response and (place := fetched.response.fields.get("Location"))):
            break
        earlier += fetched.response.head()
        url = _url(
            place if "://" in place else f"{url.scheme}://{url.host}:{url.port}/{place.lstrip('/')}"
        )
        request = request_for(url, request.fields["User-Agent"], "HEAD" if "I" in options else None)
        fetched = await fetch(call, url, request)
    if has_meter:
        call.write_error(f"{_meter(len(fetched.response.body) if fetched.response else 0)}\n")
    response = _connected(call, url, request, fetched)
    if headers := options.get("D"):
        await _save(call, headers, earlier + response.head())
    failed = response.status >= HTTPStatus.BAD_REQUEST and options.last_of("f", "fail-with-body")
    if failed != "f":
        keep(call, url, fetched, None if path == "-" else path)
        await _deliver(call, response, path, earlier)
    if failed:
        raise _TransferError(22, f"The requested URL returned error: {response.status:d}")
    return response


async def _local_transfer(call: Call, text: str, output: tuple[str, str] | None) -> Response:
    if not (
        found := re.fullmatch(r"(?is)file:(?://(?:localhost|127\.0\.0\.1)?|(?!//))(/.*)", text)
    ):
        raise _TransferError(3, _BAD_URL)
    path = urllib.parse.unquote(found[1], errors="surrogateescape")
    if source := call.options.get("T"):
        await _save(call, path, await _upload(call, source))
        return Response(HTTPStatus.OK, b"")
    try:
        body = b"" if call.files.is_directory(path) else await call.read_file(path)
    except OSError:
        raise _TransferError(37, f"Couldn't open file {found[1]}") from None
    if part := re.match(r"([0-9]{0,18})-([0-9]{0,18})", call.options.get("r", "")):
        first, last = int(part[1] or 0), int(part[2] or len(body))
        body = body[first : last + 1] if part[1] else body[-last:]
    name = output and (posixpath.basename(path) if output[0] == "O" else output[1])
    await _deliver(call, response := Response(HTTPStatus.OK, body), name)
    return response


def _check_request(call: Call, url: Url) -> None:
    for entry in call.options.all("resolve"):
        if not re.fullmatch(r"-.*|\+?[^:]+:[0-9]+:.+", entry):
            raise _TransferError(49, f"Couldn't parse CURLOPT_RESOLVE entry '{entry}'")
    if "6" in call.options and url.host == numeric(url.host) and ":" not in url.host:
        raise _TransferError(7, "Couldn't connect to server")
    device = call.options.get("interface", "lo")
    if not (numeric(device) or call.files.probe(f"/sys/class/net/{device}")):
        raise _TransferError(45, f"Couldn't bind to '{device}'")
    allowed = True
    for sign, name in re.findall(r"([-+=]?)(\w+)", call.options.get("proto", "").lower()):
        allowed = sign != "-" if name in ("all", url.scheme) else allowed and sign != "="
    if not allowed:
        raise _TransferError(1, f'Protocol "{url.scheme}" not supported or disabled in libcurl')


def _proxy(call: Call, url: Url) -> Url | None:
    option = call.options.last_of(*_PROXIES)
    text = proxy_for(call, url, call.options.get(option) if option else None)
    try:
        return Url.parse(text, _PROXY_PORTS) if text and "noproxy" not in call.options else None
    except BadUrl as error:
        if error.args[0] == "scheme":
            raise _TransferError(7, f"Unsupported proxy scheme for '{text}'") from None
        raise _TransferError(5, f"Unsupported proxy syntax in '{text}'") from None


async def _data(call: Call, option: str, value: str) -> str:
    label, is_file = "", value.startswith("@") and option != "data-raw"
    content = value[is_file:]
    if option == "data-urlencode":
        label, mark, content = value.partition("=" if "=" in value else "@")
        label, is_file, content = (label, mark == "@", content) if mark else ("", False, value)
    try:
        content = decode(await call.read_file(content)) if is_file else content
    except OSError:
        name = value if option == "data-urlencode" else content
        warn(call, f'Couldn\'t read data from file "{name}", this makes an empty POST.')
        return ""
    if option == "data-urlencode":
        call.require_memory(64 * len(content))
        return f"{label}=" * bool(label) + urllib.parse.quote(encode(content), safe="")
    stripped = is_file and option in ("d", "data-ascii")
    return content.replace("\r", "").replace("\n", "") if stripped else content


async def _headers(call: Call) -> list[str]:
    headers = []
    for each in call.options.all("H"):
        try:
            text = decode((await call.read_file(each[1:]))[:8192]) if each[:1] == "@" else each
            headers += text.splitlines()
        except OSError:
            warn(call, f"Failed to open {each[1:]}!")
    return headers


async def _request(call: Call, url: Url) -> Request:
    options = call.options
    parts = [await _data(call, name, value) for name, value in options.given if name in _DATA]
    body, (path, mark, query) = (
        encode("&".join(parts)) if parts else None,
        url.target.partition("?"),
    )
    if "/." in path and "path-as-is" not in options:
        url = url._replace(target=posixpath.normpath(path) + mark + query)
    if body and "G" in options:
        url, body = (
            url._replace(target=f"{url.target}{'?&'['?' in url.target]}{decode(body)}"),
            None,
        )
    method = options.get("X", "HEAD" if "I" in options else "PUT" if "T" in options else "")
    boundary = "-" * 24 + secrets.token_hex(8)
    if source := options.get("T"):
        body = await _upload(call, "-" if source == "." else source)
    elif "F" in options:
        body = await _form(call, boundary)
    request = request_for(url, options.get("A", "curl/7.88.1"), method, body)
    given = (header.partition(":") for header in await _headers(call))
    fields = {"Content-Type": f"multipart/form-data; boundary={boundary}"} if "F" in options else {}
    fields |= {name.title(): value.strip() for name, _, value in given}
    fields |= {
        n: options.get(k, "") for k, n in (("e", "Referer"), ("b", "Cookie")) if k in options
    }
    if account := options.get("u"):
        fields.setdefault("Authorization", f"Basic {base64.b64encode(encode(account)).decode()}")
    if "json" in options:
        fields = dict.fromkeys(["Content-Type", "Accept"], "application/json") | fields
    return request._replace(fields={**request.fields, **fields})


def _url(text: str) -> Url:
    try:
        url = Url.parse(re.sub(r"^(https?|ftp):/{1,3}", r"\1://", text), _PORTS)
        if (
            text.startswith(":")
            or url.text.split("/")[2].count("@") > 1
            or re.search(r"[\0- ]", text)
            or re.search(r"[!-$&-,;-?^{}]", url.host)
        ):
            raise BadUrl("host")
        typed = re.search(re.escape(url.host), text, re.IGNORECASE)
        host = typed[0] if typed else url.host
        return url._replace(host=numeric(host) or host.replace("%", "%25"))
    except BadUrl as error:
        if error.args[0] == "scheme" and text[:1].isalpha():
            scheme = text.partition(":")[0]
            message = f'Protocol "{scheme}" not supported or disabled in libcurl'
            raise _TransferError(1, message) from None
        raise _TransferError(3, _BAD_URL) from None


def _destination(call: Call, url: Url, output: tuple[str, str] | None) -> str | None:
    if output is None:
        return None
    name = url.file_name if output[0] == "O" else output[1]
    if not name:
        warn(call, "Remote file name has no length!", "curl: ")
        raise _TransferError(WRITE_ERROR, "Failed writing received data to disk/application")
    return posixpath.join(call.options.get("output-dir", ""), name)


def connection_failure(url: Url) -> str:
    return f"Failed to connect to {url.host} port {url.port} after 0 ms: Couldn't connect to server"


def _connected(call: Call, url: Url, request: Request, fetched: Fetched) -> Response:
    trace = call.write_error if "v" in call.options else lambda text: None
    if fetched.address is None:
        trace(f"* Could not resolve host: {url.host}\n* Closing connection 0\n")
        raise _TransferError(6, f"Could not resolve host: {url.host}")
    trace(f"*   Trying {fetched.address}:{url.port}...\n")
    if fetched.greeting is not None:
        reply = (1, "Received HTTP/0.9 when not allowed") if fetched.greeting else None
        raise _TransferError(*reply or (52, "Empty reply from server"))
    if fetched.response is None:
        problem = connection_failure(url)
        trace(f"* connect to {fetched.address} port {url.port} failed: Connection refused\n")
        trace(f"* {problem}\n* Closing connection 0\n")
        raise _TransferError(7, problem)
    trace(f"* Connected to {url.host} ({fetched.address}) port {url.port} (#0)\n")
    trace("".join(f"> {line}\r\n" for line in (*request.headers(), "")))
    trace("".join(f"< {line}\r\n" for line in (*fetched.response.headers(), "")))
    return fetched.response


async def _deliver(call: Call, response: Response, path: str | None, earlier: bytes = b"") -> None:
    content = earlier + response.head() if "I" in call.options or "i" in call.options else b""
    content += b"" if "I" in call.options else response.body
    if path is None and call.stdout.is_terminal and b"\0" in content[:2000]:
        call.write_error("" if "s" in call.options else _BINARY_WARNING)
        raise _TransferError(WRITE_ERROR)
    await _save(call, path or "-", content)


async def _save(call: Call, path: str, content: bytes) -> None:
    if path in ("-", "/dev/stdout"):
        await call.write(content)
        return
    try:
        if "create-dirs" in call.options and "/" in path:
            call.files.make_directory(posixpath.dirname(path), parents=True)
        call.files.write(path, content)
    except OSError as error:
        warn(call, f"Failed to open the file {path}: {error.strerror}")
        raise _TransferError(WRITE_ERROR, "Failure writing output to destination") from None


def _meter(size: int) -> str:
    def short(count: int) -> str:
        return str(count) if count < 100_000 else f"{count >> 10}k"

    done, speed = 100 if size else 0, short(min(size * 25, BYTES_PER_S))
    amount, times = f"{done:3} {short(size):>5}", " ".join(["--:--:--"] * 3)
    return f"\r{amount}  {amount}    0     0  {speed:>5}      0 {times} {speed:>5}"


def _write_out(call: Call, text: str, response: Response | None) -> str:
    if not (template := call.options.get("w")):
        return ""
    code = f"{int(response.status) if response else 0:03}"
    size = len(response.body) if response else 0
    values = {"http_code": code, "response_code": code, "url_effective": text, "url": text}
    values |= {"exitcode": str(call.status), "size_download": str(size), "http_connect": "000"}
    values |= {"speed_download": str(size * 25), "num_connects": "01"[bool(response)]}
    values |= {"content_type": response.content_type if response else "", "method": "GET"}
    values |= {"http_version": "1.1" if response else "0", "errormsg": "", "stdout": ""}

    def value(name: re.Match[str]) -> str:
        if name[1] in values:
            return values[name[1]][:256]
        if name[1].startswith("time_"):
            return f"{(300 + secrets.randbelow(600)) / 1e6:f}"
        if re.match("size_|speed_|num_|urlnum|.*_(port|result)$", name[1]):
            return "0"
        if not re.match("redirect_url|referer|scheme|filename_|(local|remote)_ip|.*json", name[1]):
            call.write_error(f"curl: unknown --write-out variable: '{name[1]}'\n")
        return ""

    escapes = {r"\n": "\n", r"\t": "\t", r"\r": "\r", "%%": "%"}
    return re.sub(
        r"%\{(\w+)\}|\\[ntr]|%%", lambda each: escapes.get(each[0]) or value(each), template[:8192]
    )
