"""ssh-keygen. The keys are real, since a visitor may take one away and log in with it."""

import asyncio
import base64
import hashlib
import posixpath
import re
from collections import Counter

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from shellgames.posix.errors import Failure
from shellgames.posix.text import decode, encode
from shellgames.programs.accounts.asking import ask, own_name
from shellgames.programs.call import Call
from shellgames.programs.network.known_hosts import fingerprint, known_entries
from shellgames.programs.registry import program

RSA_BITS = range(1024, 4097)  # longer keys take too long to make
KEY_COST_S = 1.0  # charged to the line's budget, as the work is done in another thread
KEY_FILE_BYTES = 1 << 16
_FIELD_COLUMNS, _FIELD_ROWS = 17, 9
_VISIT_MARKS = " .o+=*BOX@%&#/^"
_PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa)-\S{1,30} (AAAA\S+) ?(.*)")
_PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey


class _Refusal(Exception):
    """Ends ssh-keygen with a message that has no program name before it."""


@program(
    "ssh-keygen",
    options="t= b= f= N= P= C= a= m= q o l y A F= R= E= H v",
    lacks="B c e i p s= Y=",
    failure_status=255,
)
async def ssh_keygen(call: Call) -> int:
    kind = call.options.get("t", "rsa")
    try:
        if kind not in ("rsa", "ecdsa", "ed25519"):
            raise _Refusal(f"unknown key type {kind}")
        if "A" in call.options:  # the host has all of its keys
            return 0
        if "F" in call.options or "R" in call.options:
            return await _known_hosts(call)
        if "l" in call.options or "y" in call.options:
            path = await _key_path(call, kind, "Enter file in which the key is")
            return await (_list if "l" in call.options else _extract)(call, path)
        return await _generate(call, kind)
    except _Refusal as refusal:
        call.write_error(f"{refusal}\n")
        return call.failure_status


async def _known_hosts(call: Call) -> int:
    """Find a host's lines, or remove them."""
    name = call.options.get("R") or call.options.get("F", "")
    path = call.options.get("f", f"{call.environ.get('HOME', '')}/.ssh/known_hosts")
    try:
        lines = decode((await call.read_file(path))[:KEY_FILE_BYTES]).split("\n")
    except OSError as error:
        raise _Refusal(f"Cannot stat {path}: {error.strerror}") from None
    found = [each.line for each in known_entries(call, [path]) if each.is_for(name)]
    for number in (each for each in found if each <= len(lines)):
        heading = f"# Host {name} found: line {number}"
        await call.print(*[heading] if "R" in call.options else [f"{heading} ", lines[number - 1]])
    if "R" not in call.options:
        return int(not found)
    if not found:
        call.write_error(f"Host {name} not found in {path}\n")
        return 0
    call.files.rename(path, f"{path}.old")
    kept = (line for number, line in enumerate(lines, start=1) if number not in found)
    call.files.write(path, encode("\n".join(kept)), mode=0o600)
    await call.print(f"{path} updated.", f"Original contents retained as {path}.old")
    return 0


async def _key_path(call: Call, kind: str, question: str) -> str:
    user = call.memory.accounts.user(call.files.credentials.uid)
    usual = f"{user.home if user else ''}/.ssh/id_{kind}"
    return call.options.get("f") or await ask(call, f"{question} ({usual}): ") or usual


async def _generate(call: Call, kind: str) -> int:
    bits = call.options.get("b", "3072")
    if kind == "rsa" and not (re.fullmatch(r"\d{4}", bits) and int(bits) in RSA_BITS):
        raise _Refusal("Invalid RSA key length: minimum is 1024 bits")
    report = call.print if "q" not in call.options else _keep_quiet
    await report(f"Generating public/private {kind} key pair.")
    call.process.budget.left_s -= KEY_COST_S * (kind == "rsa")
    await call.checkpoint()
    key = await asyncio.to_thread(_new_key, kind, bits)
    path = await _key_path(call, kind, "Enter file in which to save the key")
    directory = posixpath.dirname(path)
    if directory.endswith("/.ssh") and not call.files.probe(directory):
        call.files.make_directory(directory, 0o700)
        await report(f"Created directory '{directory}'.")
    if call.files.probe(path):
        await call.print(f"{path} already exists.")
        if not (await ask(call, "Overwrite (y/n)? ") or "").lower().startswith("y"):
            return 1
    if "N" not in call.options and "P" not in call.options:
        await ask(call, "Enter passphrase (empty for no passphrase): ", hidden=True)
        await ask(call, "Enter same passphrase again: ", hidden=True)
    comment = call.options.get("C", f"{own_name(call)}@{call.memory.machine.hostname}")
    public = f"{_public_line(key)} {comment}"
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    try:
        call.files.write(path, private, mode=0o600)
        call.files.write(f"{path}.pub", encode(f"{public}\n"))
    except OSError as error:
        raise _Refusal(f'Saving key "{path}" failed: {error.strerror}') from None
    digest = hashlib.sha256(base64.b64decode(public.split()[1])).digest()
    await report(
        f"Your identification has been saved in {path}",
        f"Your public key has been saved in {path}.pub",
        "The key fingerprint is:",
        f"{fingerprint(digest)} {comment}",
        "The key's randomart image is:",
        *_random_art(f"{kind.upper()} {bits if kind == 'rsa' else 256}", digest),
    )
    return 0


async def _keep_quiet(*lines: str) -> None:
    pass


def _new_key(kind: str, bits: str) -> _PrivateKey:
    if kind == "rsa":
        return rsa.generate_private_key(65537, int(bits))
    if kind == "ecdsa":
        return ec.generate_private_key(ec.SECP256R1())
    return ed25519.Ed25519PrivateKey.generate()


def _public_line(key: serialization.SSHPrivateKeyTypes) -> str:
    formats = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return key.public_key().public_bytes(*formats).decode()


def _random_art(title: str, digest: bytes) -> list[str]:
    """Draw the walk of OpenSSH's drunken bishop."""
    x, y = start = _FIELD_COLUMNS // 2, _FIELD_ROWS // 2
    visits: Counter[tuple[int, int]] = Counter()
    for move in (byte >> shift for byte in digest for shift in (0, 2, 4, 6)):
        x = min(max(x + (1 if move & 1 else -1), 0), _FIELD_COLUMNS - 1)
        y = min(max(y + (1 if move & 2 else -1), 0), _FIELD_ROWS - 1)
        visits[x, y] += 1
    marks = {at: _VISIT_MARKS[min(count, len(_VISIT_MARKS) - 1)] for at, count in visits.items()}
    marks |= {start: "S", (x, y): "E"}
    rows = [
        "".join(marks.get((column, row), " ") for column in range(_FIELD_COLUMNS))
        for row in range(_FIELD_ROWS)
    ]
    top, bottom = (f"+{f'[{label}]':-^{_FIELD_COLUMNS}}+" for label in (title, "SHA256"))
    return [top, *(f"|{row}|" for row in rows), bottom]


async def _list(call: Call, path: str) -> int:
    source = f"{path}.pub" if call.files.probe(f"{path}.pub") else path
    try:
        text = decode((await call.read_file(source))[:KEY_FILE_BYTES])
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}") from None
    described = [
        line
        for match in _PUBLIC_KEY.finditer(text)
        if (line := _describe(match, call.options.get("E", "")))
    ]
    if not described:
        raise _Refusal(f"{path} is not a public key file.")
    await call.print(*described)
    return 0


def _describe(match: re.Match[str], algorithm: str) -> str | None:
    try:
        key = serialization.load_ssh_public_key(encode(match[0]))
        blob = base64.b64decode(match[1])
    except (ValueError, UnsupportedAlgorithm):
        return None
    kind = match[0].split()[0].removeprefix("ssh-").partition("-")[0].upper()
    bits = getattr(key, "key_size", 256)
    shown = fingerprint(hashlib.sha256(blob).digest())
    if algorithm.lower() == "md5":
        shown = f"MD5:{hashlib.md5(blob).digest().hex(':')}"
    return f"{bits} {shown} {match[2] or 'no comment'} ({kind})"


async def _extract(call: Call, path: str) -> int:
    try:
        content = (await call.read_file(path))[:KEY_FILE_BYTES]
        key = serialization.load_ssh_private_key(content, None, unsafe_skip_rsa_key_validation=True)
    except OSError as error:
        raise _Refusal(f"{path}: {error.strerror}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _Refusal(f'Load key "{path}": error in libcrypto') from None
    await call.print(_public_line(key))
    return 0
