"""openssl's digests, ciphers, random bytes and password hashes."""

import base64
import binascii
import hashlib
import hmac
import os
import re
from typing import cast

from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from shellgames.memory.passwords import hash_as_openssl
from shellgames.posix.text import decode, encode
from shellgames.programs.openssl.request import Refusal, Request, library_error

RANDOM_BYTES = 16 << 20
ITERATIONS = 200_000  # more would hold up the other sessions
DIGESTS = {
    **{name: name.upper() for name in ("md5", "sha1", "sha3-256", "sha3-512")},
    **{f"sha{bits}": f"SHA2-{bits}" for bits in (224, 256, 384, 512)},
}
CIPHER = re.compile(r"aes-?(128|192|256)(?:-(cbc|ctr|ecb))?")
_SALTED = b"Salted__"
_BAD_DECRYPT = (
    "Provider routines:ossl_cipher_unpadblock:bad decrypt:"
    "../providers/implementations/ciphers/ciphercommon_block.c:124:"
)


def chosen_digest(request: Request, usual: str) -> str:
    return next((each for each in (request.verb, *request.options) if each in DIGESTS), usual)


def _base64(data: bytes, *, wrapped: bool = True) -> bytes:
    text = base64.b64encode(data)
    return (
        b"".join(text[at : at + 64] + b"\n" for at in range(0, len(text), 64)) if wrapped else text
    )


async def digest(request: Request) -> None:
    call, name, output = request.call, chosen_digest(request, "sha256"), b""
    key, algorithm = request.options.get("hmac"), name.replace("-", "_")
    for path in call.inputs(request.operands):
        state = hashlib.new(algorithm) if key is None else hmac.new(encode(key), None, algorithm)
        try:
            async with call.reading(path) as stream:
                async for chunk in call.chunks(stream):
                    state.update(chunk)
        except OSError as error:
            call.write_error(f"{path}: {error.strerror}\n")
            call.status = 1
            continue
        label = "HMAC-" * (key is not None and path != "-") + DIGESTS[name]
        text, subject = (
            state.digest().hex(*":" * ("c" in request)),
            path if path != "-" else "stdin",
        )
        line = f"{text} *{subject}\n" if "r" in request else f"{label}({subject})= {text}\n"
        output += state.digest() if "binary" in request else encode(line)
    await request.write(output)


async def rand(request: Request) -> None:
    if len(request.operands) != 1:
        raise request.misuse()
    data = os.urandom(request.number(request.operands[0], RANDOM_BYTES))
    await request.write(
        f"{data.hex()}\n" if "hex" in request else _base64(data) if "base64" in request else data
    )


async def passwd(request: Request) -> None:
    scheme = next((each for each in request.options if each in ("5", "6")), "1")
    salt = re.sub(r"[^./0-9A-Za-z]", "", request.options.get("salt", ""))[
        : 8 if scheme == "1" else 16
    ]
    passwords = request.operands
    if "stdin" in request or "in" in request:
        passwords = decode(await request.read()).splitlines()
    for each in passwords or [decode(await request.password("", "Password: ", twice=True))]:
        await request.call.print(hash_as_openssl(scheme, each.partition("\0")[0], salt or None))


async def enc(request: Request) -> None:
    is_text = request.verb == "base64" or "a" in request or "base64" in request
    cipher = next(filter(None, map(CIPHER.fullmatch, (request.verb, *request.options))), None)
    data = await request.read()
    request.call.require_memory(4 * len(data))
    if is_text and "d" in request:
        try:
            data = base64.b64decode(data)
        except binascii.Error:
            data = b""
    if cipher:
        data = await _crypt(request, data, int(cipher[1]) // 8, cipher[2] or "cbc")
    await request.write(
        _base64(data, wrapped="A" not in request) if is_text and "d" not in request else data
    )


async def _crypt(request: Request, data: bytes, key_bytes: int, mode: str) -> bytes:
    options, is_decrypting, header = request.options, "d" in request, b""
    if "K" in request:
        key, iv = _hex(options["K"], key_bytes), _hex(options.get("iv", ""), 16)
    else:
        purpose = (
            f"enter AES-{key_bytes * 8}-{mode.upper()} {'de' if is_decrypting else 'en'}cryption"
        )
        password = encode(options.get("k", "")) or await request.password(
            "pass", f"{purpose} password:", twice=not is_decrypting
        )
        if "nosalt" in request or "S" in request:
            salt = _hex(options.get("S", ""), 8 * ("S" in request))
        elif not is_decrypting:
            header = _SALTED + (salt := os.urandom(8))
        elif not data.startswith(_SALTED):
            raise Refusal("bad magic number" if len(data) >= 16 else "error reading input file")
        else:
            salt, data = data[8:16], data[16:]
        material = _derive(request, password, salt, key_bytes + 16)
        key, iv = material[:key_bytes], material[key_bytes:]
    chaining = modes.CBC(iv) if mode == "cbc" else modes.CTR(iv) if mode == "ctr" else modes.ECB()
    cipher = Cipher(algorithms.AES(key), cast(modes.CBC, chaining))
    pads = [padding.PKCS7(128)] * (mode != "ctr")
    steps: list[CipherContext | padding.PaddingContext] = (
        [cipher.decryptor(), *(each.unpadder() for each in pads)]
        if is_decrypting
        else [*(each.padder() for each in pads), cipher.encryptor()]
    )
    try:
        for step in steps:
            data = step.update(data) + step.finalize()
    except ValueError:
        raise Refusal("bad decrypt", library_error("1C800064", _BAD_DECRYPT)) from None
    return header + data


def _hex(text: str, size: int) -> bytes:
    try:
        return bytes.fromhex(text.ljust(2 * size, "0")[: 2 * size]).ljust(size, b"\0")
    except ValueError:
        raise Refusal("non-hex digit", "invalid hex key value") from None


def _derive(request: Request, password: bytes, salt: bytes, size: int) -> bytes:
    name = request.options.get("md", "sha256")
    if name not in DIGESTS:
        raise request.misuse(f"Unknown option or message digest: {name}")
    name = name.replace("-", "_")
    if "pbkdf2" in request or "iter" in request:
        rounds = request.number(request.options.get("iter", "10000"), ITERATIONS)
        return hashlib.pbkdf2_hmac(name, password, salt, max(rounds, 1), size)
    request.call.write_error(
        "*** WARNING : deprecated key derivation used.\nUsing -iter or -pbkdf2 would be better.\n"
    )
    material = block = b""
    while len(material) < size:
        material += (block := hashlib.new(name, block + password + salt).digest())
    return material[:size]
