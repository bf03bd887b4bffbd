"""curl."""

import itertools
import posixpath
import re
import secrets
import urllib.parse
from http import HTTPStatus

from shellgames.posix.errors import UsageError
from shellgames.posix.options import Grammar, Options
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.network import url_globs
from shellgames.programs.network.fetching import (
    URL_CHARACTERS,
    BadUrl,
    Fetched,
    Url,
    fetch,
    keep,
    request_for,
)
from shellgames.programs.network.http import Request, Response
from shellgames.programs.packages.owners import package_version
from shellgames.programs.registry import program

URLS_PER_RUN = 100
REDIRECTIONS = 50
BYTES_PER_S = 3_400_000
WRITE_ERROR = 23
READ_ERROR = 26
_UNREADABLE = "Failed to open/read local data from file/application"
_HINT = "curl: try 'curl --help' or 'curl --manual' for more information\n"
_WHOLE, _DECIMAL = r"[-+]?[0-9]+", r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)"
_NUMERIC = dict.fromkeys(["retry", "retry-delay", "retry-max-time", "max-redirs", "y", "Y"], _WHOLE)
_NUMERIC |= {"m": _DECIMAL, "connect-timeout": _DECIMAL, "C": f"-|{_WHOLE}"}
_GRAMMAR = Grammar(
    "o|output= O|remote-name output-dir= create-dirs url= s|silent S|show-error f|fail "
    "fail-with-body L|location k|insecure v|verbose I|head i|include w|write-out= #|progress-bar "
    "no-progress-meter X|request= H|header= d|data= data-raw= data-binary= data-urlencode= json= "
    "F|form= T|upload-file= u|user= A|user-agent= e|referer= b|cookie= c|cookie-jar= x|proxy= "
    "U|proxy-user= noproxy= socks5= socks5-hostname= m|max-time= connect-timeout= retry= "
    "retry-delay= retry-max-time= retry-connrefused max-redirs= limit-rate= C|continue-at= "
    "r|range= D|dump-header= z|time-cond= E|cert= cacert= key= resolve= interface= proto= "
    "compressed 4|ipv4 6|ipv6 0|http1.0 http1.1 http2 1|tlsv1 tlsv1.2 tlsv1.3 G|get g|globoff "
    "J|remote-header-name N|no-buffer q|disable l|list-only R|remote-time n|netrc path-as-is "
    "V|version y|speed-time= Y|speed-limit= Z|parallel j|junk-session-cookies p|proxytunnel "
    "B|use-ascii a|append 2|sslv2 3|sslv3 tlsv1.0 tlsv1.1 ssl ssl-reqd ssl-no-revoke no-keepalive "
    "keepalive-time= tcp-nodelay retry-all-errors location-trusted basic digest ntlm anyauth raw "
    "proxy-insecure socks4= socks4a= ciphers= capath= proto-redir= max-filesize= ftp-pasv stderr= "
    "fail-early doh-url= oauth2-bearer=",
    lacks="h M|manual K|config= unix-socket=",
)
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
    options = _parse(call)
    if "V" in options:
        machine = call.memory.machine
        openssl = package_version(machine, "libssl3").partition("-")[0]
        await call.write(_VERSION.format(openssl=openssl, curl=package_version(machine, "curl")))
        return 0
    if not (texts := [*call.operands, *options.all("url")]):
        raise UsageError("no URL specified!" if call.arguments else "")
    outputs = iter([given for given in options.given if given[0] in ("o", "O")])
    transfers = (
        (text, output)
        for pattern, output in zip(
            texts, itertools.chain(outputs, itertools.repeat(None)), strict=False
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
            await call.write(_write_out(options.get("w", ""), text, response))
    except url_globs.BadGlob as error:
        _report(call, 3, str(error))
    return call.status


def _report(call: Call, code: int, message: str) -> None:
    if message and ("s" not in call.options or "S" in call.options):
        call.warn(f"({code}) {message}")
    call.status = code


def _parse(call: Call) -> Options:
    """Take one word at a time, since curl names the whole word that it refuses."""
    given: list[tuple[str, str]] = []
    pending, operands = call.arguments[::-1], []
    while pending and (word := pending.pop()) != "--":
        if not word.startswith("-"):
            operands.append(word)
            continue
        try:
            if word == "-" or (word.startswith("--") and "=" in word):
                raise UsageError("")
            options, rest = _GRAMMAR.parse([word, ""])
        except UsageError as error:
            problem = "is ambiguous" if "is ambiguous;" in error.message else "is unknown"
            raise UsageError(f"option {word}: {problem}") from None
        given += options.given
        if not rest:
            if not pending:
                raise UsageError(f"option {word}: requires parameter")
            given[-1] = given[-1][0], pending.pop()
        if problem := _fault_in(call, *given[-1]):
            raise UsageError(f"option {word}: {problem}")
    call.options, call.operands = Options(given), operands + pending[::-1]
    return call.options


def _fault_in(call: Call, key: str, value: str) -> str:
    if key == "F" and "=" not in value:
        call.write_error("Warning: Illegally formatted input field!\n")
        return "is badly used here"
    if key in _NUMERIC and not re.fullmatch(_NUMERIC[key], value):
        return "expected a proper numerical parameter"
    if key in _NUMERIC and key != "max-redirs" and value.startswith("-") and value != "-":
        return "expected a positive numerical parameter"
    return ""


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
    if text.startswith("file://"):
        try:
            response = Response(HTTPStatus.OK, await call.read_file(text[7:] or "/"))
        except OSError:
            raise _TransferError(37, f"Couldn't open file {text[7:]}") from None
        await _deliver(call, response, output[1] if output else None)
        return response
    url = _url(text)
    path = _destination(call, url, output)
    to_terminal = path in (None, "-") and call.stdout.is_terminal
    has_meter = not (to_terminal or any(key in options for key in ("s", "#", "no-progress-meter")))
    request = await _request(call, url)
    if has_meter:
        call.write_error(_METER_HEADING + _meter(0))
    fetched, earlier = await fetch(call, url, request), b""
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
    if response.status >= HTTPStatus.BAD_REQUEST and "f" in options:
        raise _TransferError(22, f"The requested URL returned error: {response.status:d}")
    keep(call, url, fetched, None if path == "-" else path)
    await _deliver(call, response, path, earlier)
    return response


async def _request(call: Call, url: Url) -> Request:
    options, parts = call.options, []
    for name, value in options.given:
        if name == "data-urlencode":
            label, equals, text = value.partition("=") if "=" in value else ("", "", value)
            parts.append(label + equals + urllib.parse.quote(encode(text)))
        elif name in ("d", "data-binary", "data-raw", "json"):
            is_file = value.startswith("@") and name != "data-raw"
            try:
                parts.append(decode(await call.read_file(value[1:])) if is_file else value)
            except OSError:
                parts.append("")
                warning = f'Couldn\'t read data from file "{value[1:]}", this makes an empty POST.'
                call.write_error("" if "s" in options else f"Warning: {warning}\n")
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
        body = await _upload(call, source)
    elif "F" in options:
        body = await _form(call, boundary)
    request = request_for(url, options.get("A", "curl/7.88.1"), method, body)
    given = (header.partition(":") for header in options.all("H"))
    fields = {"Content-Type": f"multipart/form-data; boundary={boundary}"} if "F" in options else {}
    fields |= {name.title(): value.strip() for name, _, value in given}
    fields |= {
        n: options.get(k, "") for k, n in (("e", "Referer"), ("b", "Cookie")) if k in options
    }
    return request._replace(fields={**request.fields, **fields})


def _url(text: str) -> Url:
    try:
        url = Url.parse(re.sub(r"^(https?|ftp):/{1,3}", r"\1://", text))
        if (
            text.startswith(":")
            or re.search(r"[\0- ]", text)
            or re.search(r"[!-$&-,;-?^{}]", url.host)
        ):
            raise BadUrl("host")
        return url
    except BadUrl as error:
        if error.args[0] == "scheme" and text[:1].isalpha():
            scheme = text.partition(":")[0]
            message = f'Protocol "{scheme}" not supported or disabled in libcurl'
            raise _TransferError(1, message) from None
        raise _TransferError(3, "URL using bad/illegal format or missing URL") from None


def _destination(call: Call, url: Url, output: tuple[str, str] | None) -> str | None:
    if output is None:
        return None
    name = url.file_name if output[0] == "O" else output[1]
    if not name:
        call.warn("Remote file name has no length!")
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
    if path is None or path in ("-", "/dev/stdout"):
        await call.write(content)
        return
    try:
        if "create-dirs" in call.options and "/" in path:
            call.files.make_directory(posixpath.dirname(path), parents=True)
        call.files.write(path, content)
    except OSError as error:
        if "s" not in call.options:
            call.write_error(f"Warning: Failed to open the file {path}: {error.strerror}\n")
        raise _TransferError(WRITE_ERROR, "Failure writing output to destination") from None


def _meter(size: int) -> str:
    def short(count: int) -> str:
        return str(count) if count < 100_000 else f"{count >> 10}k"

    done, speed = 100 if size else 0, short(min(size * 25, BYTES_PER_S))
    amount, times = f"{done:3} {short(size):>5}", " ".join(["--:--:--"] * 3)
    return f"\r{amount}  {amount}    0     0  {speed:>5}      0 {times} {speed:>5}"


def _write_out(template: str, url: str, response: Response | None) -> str:
    code = f"{int(response.status) if response else 0:03}"
    values = {"http_code": code, "response_code": code, "url_effective": url}
    values["size_download"] = str(len(response.body) if response else 0)
    text = re.sub(r"%\{(\w+)\}", lambda name: values.get(name[1], "0.000412")[:256], template)
    return text.replace("\\n", "\n").replace("\\t", "\t")
