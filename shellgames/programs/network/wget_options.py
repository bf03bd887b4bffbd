"""wget's options, and its complaints about their values and about those that clash."""

import re

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call

_WITH_VALUES = """
    A|accept accept-regex a|append-output backups B|base bind-address body-data body-file
    ca-certificate ca-directory certificate certificate-type ciphers compression config
    connect-timeout crl-file cut-dirs default-page P|directory-prefix dns-timeout D|domains
    X|exclude-directories exclude-domains e|execute follow-tags ftp-password ftp-user header
    hsts-file http-passwd http-password http-user ignore-tags I|include-directories i|input-file
    l|level limit-rate load-cookies local-encoding max-redirect method n|no O|output-document
    o|output-file password pinnedpubkey post-data post-file prefer-family private-key
    private-key-type progress proxy-passwd proxy-password proxy-user Q|quota read-timeout referer
    regex-type R|reject reject-regex rejected-log remote-encoding report-speed restrict-file-names
    retry-on-http-error save-cookies secure-protocol start-pos T|timeout t|tries use-askpass user
    U|user-agent w|wait waitretry warc-dedup warc-file warc-header warc-max-size warc-tempdir Y
"""
_SWITCHES = """
    E|adjust-extension ask-password auth-no-challenge b|background K|backup-converted cache
    check-certificate clobber c|continue convert-file-only k|convert-links content-disposition
    content-on-error cookies d|debug delete-after directories dns-cache follow-ftp
    x|force-directories F|force-html ftps-clear-data-connection ftps-fallback-to-ftp ftps-implicit
    ftps-resume-ssl glob host-directories hsts http-keep-alive https-only if-modified-since
    ignore-case ignore-length 4|inet4-only 6|inet6-only iri keep-session-cookies m|mirror netrc
    p|page-requisites parent passive-ftp preserve-permissions protocol-directories proxy q|quiet
    random-wait r|recursive L|relative remove-listing retr-symlinks retry-connrefused
    retry-on-host-error save-headers S|server-response show-progress H|span-hosts spider
    strict-comments N|timestamping trust-server-names unlink use-server-timestamps v|verbose
    warc-cdx warc-compression warc-digests warc-keep-log xattr
"""
_NAMES = {each.partition("|")[0]: each.rpartition("|")[2] for each in _WITH_VALUES.split()}
_BOOLEANS = {each.partition("|")[0]: each.rpartition("|")[2] for each in _SWITCHES.split()}
OPTIONS = " ".join(
    [
        *(f"{each}=" for each in _WITH_VALUES.split()),
        *(f"{each}=?" for each in _SWITCHES.split()),
        *(f"no-{each}" for each in (*_BOOLEANS.values(), "config")),
    ]
)
_COMMANDS = {  # of `-e`, which ignores their dashes
    name.replace("-", ""): key for key, name in (_NAMES | _BOOLEANS).items()
} | dict.fromkeys(["httpproxy", "httpsproxy", "ftpproxy", "noproxy", "dirprefix", "logfile"], "")
_COMMANDS |= dict.fromkeys(["robots", "useproxy", "noclobber", "noparent"], "proxy")
_PERIODS = ("T", "w", "waitretry", "connect-timeout", "read-timeout", "dns-timeout")
_DECIMAL = r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)"
_VALUES = {  # what is valid, and the complaint about anything else
    **dict.fromkeys(_PERIODS, (f"{_DECIMAL}[smhdw]?", "Invalid time period {}")),
    **dict.fromkeys(["limit-rate", "Q"], (f"{_DECIMAL}[kmgt]?|inf", "Invalid byte value {}")),
    **dict.fromkeys(["cut-dirs", "max-redirect", "t", "l"], ("[^-].*|", "Invalid number {}.")),
    **dict.fromkeys(_BOOLEANS, ("|on|off|yes|no|1|0", "Invalid boolean {}; use `on' or `off'.")),
    "progress": ("(bar|dot)(:.*)?", "Invalid progress type {}."),
    "header": (r"|[^\s:]+:[^\n]*", "Invalid header {}."),
    "U": (r"[^\n]*", "Invalid value {}."),
    "secure-protocol": ("auto|pfs|sslv[23]|tlsv1(_[123])?", "Invalid value {}."),
    "prefer-family": ("ipv[46]|none", "Invalid value {}."),
    "restrict-file-names": (
        "((unix|vms|windows|lowercase|uppercase|nocontrol|ascii)(,|$))*",
        "Invalid restriction {},\n"
        "    use [unix|vms|windows],[lowercase|uppercase],[nocontrol],[ascii].",
    ),
}
_USAGE = "\nUsage: wget [OPTION]... [URL]..."


def keeps_files(call: Call) -> bool:
    return "c" in "".join(call.options.all("n")) or "no-clobber" in call.options


def check(call: Call) -> None:
    for key, value in call.options.given:
        name = f"--{_NAMES.get(key) or _BOOLEANS.get(key)}"
        if key == "e":
            name, equals, setting = (each.strip() for each in value.partition("="))
            if not equals or (command := re.sub("[-_]", "", name.lower())) not in _COMMANDS:
                raise Failure(f"Invalid --execute command {curly(value)}")
            key, value = _COMMANDS[command], setting
        if key in _PERIODS and re.fullmatch(f"-{_DECIMAL}", value):
            raise Failure(f"{name}: Negative time period {curly(value)}")
        if key in _VALUES and not re.fullmatch(_VALUES[key][0], value.lower(), re.DOTALL):
            raise Failure(f"{name}: {_VALUES[key][1].format(curly(value))}")
        if key == "n" and (unknown := value.strip("vHdcp")):
            raise UsageError(f"illegal option -- `-n{unknown[0]}'", 1)
        if key == "config" and not call.files.probe(value):
            call.write_error(f"Exiting due to error in {value}\n")
            raise Failure("")
    _check_together(call)


def _check_together(call: Call) -> None:
    def has(*keys: str) -> bool:
        return all(call.options.last_of(*each.split("|")) for each in keys)

    clashes = {
        f"Can't be verbose and quiet at the same time.{_USAGE}": has("q", "v"),
        f"Can't timestamp and not clobber old files at the same time.{_USAGE}": (
            has("N") and keeps_files(call)
        ),
        f"Cannot specify both --inet4-only and --inet6-only.{_USAGE}": has("4", "6"),
        "Cannot specify both -k or --convert-file-only and -O if multiple URLs are given, or in "
        f"combination\nwith -p or -r. See the manual for details.\n{_USAGE}": (
            has("k", "O") and (has("p|r") or len(call.operands) > 1)
        ),
        "You cannot specify both --post-data and --post-file.": has("post-data", "post-file"),
        "You cannot use --post-data or --post-file along with --method. --method expects data "
        "through --body-data and --body-file options": has("post-data|post-file", "method"),
        f"Cannot specify both --ask-password and --password.{_USAGE}": has(
            "ask-password", "password"
        ),
        "You must specify a method through --method=HTTPMethod to use with --body-data or "
        "--body-file.": has("body-data|body-file") and not has("method"),
    }
    if message := next(filter(clashes.get, clashes), None):
        call.write_error(f"{message}\n")
        raise Failure("", 1)
    if has("O", "p|r") and not has("q"):
        call.write_error(
            "WARNING: combining -O with -r or -p will mean that all downloaded content\n"
            "will be placed in the single file you specified.\n\n"
        )
    if has("O", "N") and not has("q"):
        call.write_error(
            "WARNING: timestamping does nothing in combination with -O. See the manual\n"
            "for details.\n\n"
        )
