"""openssl's private keys. They are real, since a visitor may take one away."""

import asyncio
import random

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from shellgames.programs.accounts.keygen import KEY_COST_S, RSA_BITS
from shellgames.programs.openssl.request import Refusal, Request

Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
_CURVES: dict[str, ec.EllipticCurve] = {
    **dict.fromkeys(("prime256v1", "P-256"), ec.SECP256R1()),
    **dict.fromkeys(("secp384r1", "P-384"), ec.SECP384R1()),
    "secp521r1": ec.SECP521R1(),
}


async def new_key(request: Request, kind: str) -> Key:
    """`kind` is as for `-newkey`: `rsa:2048`, `ec` or `ed25519`."""
    name, _, size = kind.lower().partition(":")
    setting = request.options.get("pkeyopt", "").partition(":")[2]
    if name == "ed25519":
        return ed25519.Ed25519PrivateKey.generate()
    if name == "ec":
        if not (curve := _CURVES.get(request.options.get("name", setting))):
            raise Refusal("unable to create curve")
        return ec.generate_private_key(curve)
    if (
        name != "rsa"
        or (bits := request.number(size or setting or "2048", 1 << 20)) not in RSA_BITS
    ):
        raise Refusal(f"{request.verb}: Error generating {name.upper()} key")
    request.call.process.budget.left_s -= KEY_COST_S
    await request.call.checkpoint()
    for _ in range(2 * (request.verb != "genrsa")):
        search = ("".join(random.choices(".+", (5, 1), k=random.randint(3, 90))) for _ in range(3))
        request.call.write_error(f"{'+' * 65}*".join(search) + f"{'+' * 65}\n")
    return await asyncio.to_thread(rsa.generate_private_key, 65537, bits)


async def load_key(request: Request, option: str) -> Key:
    path = request.options.get(option, "-")
    content = await request.read_object("private key", path)
    if b"ENCRYPTED" in content:  # its cost is the visitor's choice, so it is never opened
        await request.password("passin", f"Enter pass phrase for {path}:")
    try:
        key = serialization.load_pem_private_key(content, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Key) or getattr(key, "key_size", 0) > RSA_BITS[-1]:
        raise Refusal(f"Could not read private key from {'<stdin>' if path == '-' else path}")
    return key


def private_pem(key: Key, *, traditional: bool = False) -> bytes:
    is_old = traditional and not isinstance(key, ed25519.Ed25519PrivateKey)
    form = PrivateFormat.TraditionalOpenSSL if is_old else PrivateFormat.PKCS8
    return key.private_bytes(Encoding.PEM, form, serialization.NoEncryption())


async def generate(request: Request) -> None:
    kinds = {"genrsa": f"rsa:{''.join(request.operands[:1])}", "ecparam": "ec"}
    key = await new_key(request, kinds.get(request.verb) or request.options.get("algorithm", ""))
    is_old = request.verb == "ecparam" or "traditional" in request
    await request.write(private_pem(key, traditional=is_old), mode=0o600)


async def convert(request: Request) -> None:
    key = await load_key(request, "in")
    if "check" in request:
        await request.call.print("RSA key ok" if request.verb == "rsa" else "Key is valid")
    if "modulus" in request and isinstance(key, rsa.RSAPrivateKey):
        await request.call.print(f"Modulus={key.public_key().public_numbers().n:X}")
    if "noout" not in request:
        request.call.write_error(f"writing {request.verb.upper()} key\n" * (request.verb != "pkey"))
        public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        await request.write(public if "pubout" in request else private_pem(key), mode=0o600)
