"""openssl: choosing the command."""

import re
from collections.abc import Awaitable, Callable

from cryptography import x509
from cryptography.exceptions import InternalError, UnsupportedAlgorithm

from shellgames.posix.errors import Unsupported
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.network.dialling import UnknownHost, dial
from shellgames.programs.network.hosts import port_number
from shellgames.programs.network.sshd import openssl_version
from shellgames.programs.openssl import certificates, keys, symmetric
from shellgames.programs.openssl.request import Refusal, Request, library_error

_NOT_TLS = "SSL routines:ssl3_get_record:wrong version number:../ssl/record/ssl3_record.c:354:"
_NO_SESSION = (
    *("---", "no peer certificate available", "---", "No client certificate CA names sent", "---"),
    *("SSL handshake has read 5 bytes and written 297 bytes", "Verification: OK", "---"),
    *("New, (NONE), Cipher is (NONE)", "Secure Renegotiation IS NOT supported", "---"),
)
_MALFORMED = (
    *(ValueError, InternalError, UnsupportedAlgorithm),
    *(x509.DuplicateExtension, x509.UnsupportedGeneralNameType, x509.InvalidVersion),
)


@fallback("openssl", hint="")
async def openssl(call: Call) -> int:
    if not call.arguments:
        raise Unsupported("")
    verb = call.arguments[0]
    command = symmetric.enc if symmetric.CIPHER.fullmatch(verb) else _COMMANDS.get(verb)
    try:
        if command:
            await command(Request(call))
        elif (help_ := recorded.run_of(call, ["--help"])) and verb.encode() in help_.stderr.split():
            raise Request(call).misuse()
        else:
            raise Refusal(f"Invalid command '{verb}'; type \"help\" for a list.")
    except Refusal as refusal:
        call.write_error("".join(f"{line}\n" for line in refusal.args))
        return 1
    except _MALFORMED:
        call.write_error(f"{verb}: Error making or reading the object\n")
        return 1
    return call.status


async def _version(request: Request) -> None:
    version = openssl_version(request.call.memory.machine)
    rows = {
        "v": f"{version} (Library: {version})",
        "p": "platform: debian-amd64",
        "o": "options:  bn(64,64)",
        "d": 'OPENSSLDIR: "/usr/lib/ssl"',
        "e": 'ENGINESDIR: "/usr/lib/x86_64-linux-gnu/engines-3"',
        "m": 'MODULESDIR: "/usr/lib/x86_64-linux-gnu/ossl-modules"',
        "r": "Seeding source: os-specific",
    }
    chosen = rows if "a" in request else request.options or "v"
    await request.call.print(*(row for key, row in rows.items() if key in chosen))


async def _client(request: Request) -> None:
    """No service of the site speaks TLS."""
    target = request.options.get("connect") or "".join(request.operands[:1]) or "localhost:4433"
    host, port = re.findall(r"(?s)\[?(.*?)\]?(?::(\w*))?$", target[:300])[0]
    try:
        (await dial(request.call.process, "openssl", host, port_number(port) or 4433)).release()
    except UnknownHost as error:
        problem = f"BIO routines:BIO_lookup_ex:system lib:../crypto/bio/bio_addr.c:746:{error}"
        raise Refusal(library_error("10080002", problem), "connect:errno=11") from None
    except OSError as error:
        place = "../crypto/bio/bio_sock2.c"
        reason = f"system library:BIO_connect:{error.strerror}:{place}:114:calling connect()"
        raise Refusal(
            library_error(f"8000{error.errno or 0:04X}", reason),
            library_error("10000067", f"BIO routines:BIO_connect:connect error:{place}:116:"),
            f"connect:errno={error.errno}",
        ) from None
    await request.call.print("CONNECTED(00000003)", *_NO_SESSION)
    raise Refusal(library_error("0A00010B", _NOT_TLS))


async def _rehash(request: Request) -> None:
    """The image has the links already."""


_COMMANDS: dict[str, Callable[[Request], Awaitable[None]]] = {
    **dict.fromkeys(("dgst", *symmetric.DIGESTS), symmetric.digest),
    **dict.fromkeys(("enc", "base64"), symmetric.enc),
    **dict.fromkeys(("genrsa", "genpkey", "ecparam"), keys.generate),
    **dict.fromkeys(("rsa", "pkey", "ec"), keys.convert),
    "passwd": symmetric.passwd,
    "rand": symmetric.rand,
    "req": certificates.req,
    "verify": certificates.verify,
    "x509": certificates.x509_,
    "rehash": _rehash,
    "s_client": _client,
    "version": _version,
}
