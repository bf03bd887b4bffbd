"""curl's command line, and the files of options that `-K` names."""

import re

from shellgames.posix.errors import UsageError
from shellgames.posix.options import Options
from shellgames.posix.text import decode
from shellgames.programs.call import Call

READ_ERROR = 26
CONFIG_FILES = 8
CONFIG_BYTES = 1 << 16
_WITH_VALUES = """
    abstract-unix-socket alt-svc aws-sigv4 cacert capath E|cert cert-type ciphers K|config
    connect-timeout connect-to C|continue-at b|cookie c|cookie-jar create-file-mode crlfile curves
    d|data data-ascii data-binary data-raw data-urlencode delegation dns-interface dns-ipv4-addr
    dns-ipv6-addr dns-servers doh-url D|dump-header egd-file engine etag-compare etag-save
    expect100-timeout F|form form-string ftp-account ftp-alternative-to-user ftp-method P|ftp-port
    ftp-ssl-ccc-mode happy-eyeballs-timeout-ms H|header hostpubmd5 hostpubsha256 hsts interface json
    keepalive-time key key-type krb libcurl limit-rate local-port login-options mail-auth mail-from
    mail-rcpt max-filesize max-redirs m|max-time netrc-file noproxy oauth2-bearer o|output
    output-dir parallel-max pass pinnedpubkey preproxy proto proto-default proto-redir x|proxy
    proxy-cacert proxy-capath proxy-cert proxy-cert-type proxy-ciphers proxy-crlfile proxy-header
    proxy-key proxy-key-type proxy-pass proxy-pinnedpubkey proxy-service-name proxy-tls13-ciphers
    proxy-tlsauthtype proxy-tlspassword proxy-tlsuser U|proxy-user proxy1.0 pubkey Q|quote
    random-file r|range rate e|referer X|request request-target resolve retry retry-delay
    retry-max-time sasl-authzid service-name socks4 socks4a socks5 socks5-gssapi-service
    socks5-hostname Y|speed-limit y|speed-time stderr t|telnet-option tftp-blksize z|time-cond
    tls-max tls13-ciphers tlsauthtype tlspassword tlsuser trace trace-ascii unix-socket
    T|upload-file url url-query u|user A|user-agent w|write-out
"""
_SWITCHES = """
    alpn anyauth a|append basic N|buffer cert-status clobber compressed compressed-ssh create-dirs
    crlf digest q|disable disable-eprt disable-epsv disallow-username-in-url doh-cert-status
    doh-insecure f|fail fail-early fail-with-body false-start form-escape ftp-create-dirs ftp-pasv
    ftp-pret ftp-skip-pasv-ip ftp-ssl-ccc ftp-ssl-control G|get g|globoff haproxy-protocol I|head
    h|help http0.9 0|http1.0 http1.1 http2 http2-prior-knowledge http3 http3-only
    ignore-content-length i|include k|insecure 4|ipv4 6|ipv6 j|junk-session-cookies keepalive
    l|list-only L|location location-trusted mail-rcpt-allowfails M|manual negotiate n|netrc
    netrc-optional :|next npn ntlm ntlm-wb Z|parallel parallel-immediate path-as-is post301 post302
    post303 #|progress-bar progress-meter proxy-anyauth proxy-basic proxy-digest proxy-insecure
    proxy-negotiate proxy-ntlm proxy-ssl-allow-beast proxy-ssl-auto-client-cert proxy-tlsv1
    p|proxytunnel raw J|remote-header-name O|remote-name remote-name-all R|remote-time
    remove-on-error retry-all-errors retry-connrefused sasl-ir sessionid S|show-error s|silent
    socks5-basic socks5-gssapi socks5-gssapi-nec ssl ssl-allow-beast ssl-auto-client-cert
    ssl-no-revoke ssl-reqd ssl-revoke-best-effort 2|sslv2 3|sslv3 styled-output
    suppress-connect-headers tcp-fastopen tcp-nodelay tftp-no-options 1|tlsv1 tlsv1.0 tlsv1.1
    tlsv1.2 tlsv1.3 tr-encoding trace-time B|use-ascii v|verbose V|version xattr
"""
# Each spelling, with the key that it is known by and whether it takes a value.
_OPTIONS = {
    name: (declared.partition("|")[0], table is _WITH_VALUES)
    for table in (_WITH_VALUES, _SWITCHES)
    for declared in table.split()
    for name in declared.split("|")
}
_NOT_BUILT = ("http3", "http3-only")
_WHOLE, _DECIMAL = r"[-+]?[0-9]+", r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_NUMERIC = dict.fromkeys(["retry", "retry-delay", "retry-max-time", "max-redirs", "y", "Y"], _WHOLE)
_NUMERIC |= dict.fromkeys(["keepalive-time", "parallel-max", "tftp-blksize"], _WHOLE)
_NUMERIC |= {"m": _DECIMAL, "connect-timeout": _DECIMAL, "C": f"-|{_WHOLE}"}
_CONFIG_LINE = re.compile(r'^[ \t]*([^\s#=:]+)[ \t=:]*(?:"((?:\\.|[^"\n])*)"|(\S+))?', re.MULTILINE)
_BADLY_USED = "is badly used here"


class _Refusal(Exception):
    pass


def warn(call: Call, message: str, prefix: str = "Warning: ") -> None:
    """curl breaks its warnings after a blank, to fit 79 columns."""
    if "s" not in call.options:
        width = 79 - len(prefix)
        for line in re.findall(
            rf".{{1,{width}}}\Z|.{{0,{width - 1}}} |.{{{width}}}", message[:4096]
        ):
            call.write_error(f"{prefix}{line}\n")


async def parse(call: Call) -> None:
    """Take one word at a time, since curl names the whole word that it refuses."""
    given: dict[int, tuple[str, str]] = {}
    pending, operands, configs = call.arguments[::-1], [], 0
    while pending and (word := pending.pop()) != "--":
        await call.checkpoint()
        if not word.startswith("-"):
            operands.append(word)
            continue
        try:
            for key, value in _taken(word, pending):
                if key.startswith("no-"):
                    given = {at: each for at, each in given.items() if each[0] != key[3:]}
                _check(call, key, value)
                _advise(call, key, value)
                if key == "K" and (configs := configs + 1) <= CONFIG_FILES:
                    pending += reversed(await _config(call, value, word))
                given[max(given, default=0) + 1 if len(given) < 1000 else 0] = key, value
                call.options = Options([*given.values()])
        except _Refusal as refusal:
            raise UsageError(f"option {word}: {refusal}") from None
    call.operands = operands + pending[::-1]


def _taken(word: str, pending: list[str]) -> list[tuple[str, str]]:
    def value(attached: str = "") -> str:
        if not (attached or pending):
            raise _Refusal("requires parameter")
        return attached or pending.pop()

    if word.startswith("--"):
        name = word[2:].lower().removeprefix("no-")
        names = [each for each in _OPTIONS if len(each) > 1 and each.startswith(name)]
        if name not in names and len(names) != 1:
            raise _Refusal("is ambiguous" if names else "is unknown")
        key, takes_value = _OPTIONS[name if name in names else names[0]]
        if not word.startswith("--no-"):
            return [(key, value() if takes_value else "")]
        if takes_value:
            raise _Refusal("used '--no-' for option that isn't a boolean")
        return [(f"no-{key}", "")]
    taken: list[tuple[str, str]] = []
    for after, letter in enumerate(word[1:100] or " ", 2):
        if letter not in _OPTIONS:
            raise _Refusal("is unknown")
        if _OPTIONS[letter][1]:
            return [*taken, (letter, value(word[after:]))]
        taken.append((letter, ""))
    return taken


def _check(call: Call, key: str, value: str) -> None:
    if key in _NOT_BUILT:
        raise _Refusal("the installed libcurl version doesn't support this")
    if key in _NUMERIC and not re.fullmatch(_NUMERIC[key], value):
        raise _Refusal("expected a proper numerical parameter")
    if key in _NUMERIC and key != "max-redirs" and value.startswith("-") and value != "-":
        raise _Refusal("expected a positive numerical parameter")
    rivals = {"f": "fail-with-body", "fail-with-body": "f"}
    complaint = ""
    if key in ("F", "form-string") and "=" not in value:
        complaint = "Illegally formatted input field!"
    elif key in ("limit-rate", "max-filesize") and not re.fullmatch("[0-9]+[gmkb]?.*", value):
        complaint = f"invalid number specified for {'rate' if key == 'limit-rate' else key}"
    elif key in ("limit-rate", "max-filesize") and not re.match("[0-9]+([GMKBgmkb]|$)", value):
        what = "rate" if key == "limit-rate" else key
        complaint = f"unsupported {what} unit. Use G, M, K or B!"
    elif key == "F" and re.search(";type=[^;/]*(;|$)", value):
        complaint = "Illegally formatted content-type field!"
    elif key == "local-port" and not value[:1].isdigit():
        raise _Refusal(_BADLY_USED)
    elif key == "o" and not value:
        complaint = "output file name has no length"
    elif key in rivals and rivals[key] in call.options:
        warn(call, "You must select either --fail or --fail-with-body, not both.", "curl: ")
        raise _Refusal(_BADLY_USED)
    if complaint:
        warn(call, complaint)
        raise _Refusal(_BADLY_USED)


def _advise(call: Call, key: str, value: str) -> None:
    if key == "r" and value.isdigit():
        warn(call, "A specified range MUST include at least one dash (-). Appending one for you!")
    elif key == "X" and value.upper() == "HEAD":
        warn(
            call,
            "Setting custom HTTP method to HEAD with -X/--request may not work the way you want. "
            "Consider using -I/--head instead.",
        )
    elif key == "z" and not (re.search("[0-9]", value) or call.files.probe(value.lstrip("+-="))):
        warn(
            call,
            "Illegal date format for -z, --time-cond (and not a file name). Disabling time "
            "condition. See curl_getdate(3) for valid date syntax.",
        )
    elif key in ("o", "D", "T", "K") and re.match("-.", value):
        warn(call, f"The file name argument '{value}' looks like a flag.")


async def _config(call: Call, path: str, word: str) -> list[str]:
    try:
        text = decode((await call.read_file(path))[:CONFIG_BYTES])
    except OSError:
        warn(call, f"cannot read config from '{path}'", "curl: ")
        raise UsageError(
            f"option {word}: error encountered when reading a file", READ_ERROR
        ) from None
    words = []
    for name, in_quotes, bare in _CONFIG_LINE.findall(text):
        words.append(name if name.startswith("-") else f"--{name}")
        words += filter(None, [re.sub(r"\\(.)", r"\1", in_quotes) or bare])
    return words
