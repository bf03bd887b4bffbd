"""A certificate, as `openssl x509 -text` lays it out."""

import hashlib
from collections.abc import Iterator
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from cryptography.x509.oid import NameOID

NAMES = {
    "C": NameOID.COUNTRY_NAME,
    "ST": NameOID.STATE_OR_PROVINCE_NAME,
    "L": NameOID.LOCALITY_NAME,
    "O": NameOID.ORGANIZATION_NAME,
    "OU": NameOID.ORGANIZATIONAL_UNIT_NAME,
    "CN": NameOID.COMMON_NAME,
    "emailAddress": NameOID.EMAIL_ADDRESS,
    "serialNumber": NameOID.SERIAL_NUMBER,
}
_SHORT = {oid: name for name, oid in NAMES.items()}
_USAGES = {
    "digital_signature": "Digital Signature",
    "content_commitment": "Non Repudiation",
    "key_encipherment": "Key Encipherment",
    "key_cert_sign": "Certificate Sign",
    "crl_sign": "CRL Sign",
}


def name_text(name: x509.Name) -> str:
    def value(text: str) -> str:
        return f'"{text}"' if "," in text else text

    return ", ".join(
        f"{_SHORT.get(e.oid, e.oid.dotted_string)} = {value(str(e.value))}" for e in name
    )


def name_hash(name: x509.Name) -> str:
    """Return what /etc/ssl/certs names its links by: a digest of the name in a canonical form."""

    def tagged(tag: int, content: bytes) -> bytes:
        size = len(content)
        return bytes([tag, *([size] if size < 128 else [0x82, *size.to_bytes(2)])]) + content

    def canonical(each: x509.NameAttribute[str | bytes]) -> bytes:
        whole = x509.Name([each]).public_bytes()
        oid = whole[(at := whole.index(6, 6)) : at + 2 + whole[at + 1]]
        text = b" ".join(str(each.value).encode().lower().split())
        return tagged(0x31, tagged(0x30, oid + tagged(0x0C, text)))

    return hashlib.sha1(b"".join(map(canonical, name))).digest()[3::-1].hex()


def date_text(moment: datetime) -> str:
    return f"{moment:%b %e %H:%M:%S %Y} GMT"


def _dump(data: bytes, per_line: int, indent: int) -> Iterator[str]:
    for at in range(0, len(data), per_line):
        yield " " * indent + data[at : at + per_line].hex(":") + ":" * (at + per_line < len(data))


def _key(key: CertificatePublicKeyTypes) -> Iterator[str]:
    if isinstance(key, rsa.RSAPublicKey):
        numbers = key.public_numbers()
        yield from ("Public Key Algorithm: rsaEncryption", f"    Public-Key: ({key.key_size} bit)")
        yield from ("    Modulus:", *_dump(numbers.n.to_bytes(key.key_size // 8 + 1), 15, 8))
        yield f"    Exponent: {numbers.e} ({numbers.e:#x})"
    elif isinstance(key, ec.EllipticCurvePublicKey):
        point = key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        yield from ("Public Key Algorithm: id-ecPublicKey", f"    Public-Key: ({key.key_size} bit)")
        yield from ("    pub:", *_dump(point, 15, 8))
        yield f"    ASN1 OID: {key.curve.name.replace('secp256r1', 'prime256v1')}"
        yield f"    NIST CURVE: P-{key.key_size}"
    else:
        raw = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)[-32:]
        yield from ("Public Key Algorithm: ED25519", "    ED25519 Public-Key:", "    pub:")
        yield from _dump(raw, 15, 8)


def _general_name(name: x509.GeneralName) -> str:
    if isinstance(name, x509.DNSName):
        return f"DNS:{name.value}"
    return f"{'IP Address' if isinstance(name, x509.IPAddress) else 'email'}:{name.value}"


def extensions(certificate: x509.Certificate) -> Iterator[tuple[str, str]]:
    """Yield the heading and the text of each extension that we know."""
    for extension in certificate.extensions:
        match value := extension.value:
            case x509.KeyUsage():
                name, text = (
                    "Key Usage",
                    ", ".join(v for k, v in _USAGES.items() if getattr(value, k)),
                )
            case x509.BasicConstraints(ca=is_authority, path_length=length):
                name, text = "Basic Constraints", f"CA:{str(is_authority).upper()}"
                text += f", pathlen:{length}" * (length is not None)
            case x509.SubjectKeyIdentifier():
                name, text = "Subject Key Identifier", value.digest.hex(":").upper()
            case x509.AuthorityKeyIdentifier(key_identifier=bytes(identifier)):
                name, text = "Authority Key Identifier", identifier.hex(":").upper()
            case x509.SubjectAlternativeName():
                name, text = "Subject Alternative Name", ", ".join(map(_general_name, value))
            case _:
                continue
        yield f"X509v3 {name}: {'critical' * extension.critical}", text


def describe(certificate: x509.Certificate) -> Iterator[str]:
    serial, version = abs(certificate.serial_number), certificate.version.value
    algorithm = f"Signature Algorithm: {certificate.signature_algorithm_oid._name}"
    yield from ("Certificate:", "    Data:", f"        Version: {version + 1} ({version:#x})")
    if serial >> 63:
        yield "        Serial Number:"
        yield from _dump(serial.to_bytes((serial.bit_length() + 7) // 8), 99, 12)
    else:
        yield f"        Serial Number: {serial} ({serial:#x})"
    known = [row for heading, text in extensions(certificate) for row in (heading, f"    {text}")]
    rows = (
        *(algorithm, f"Issuer: {name_text(certificate.issuer)}", "Validity"),
        f"    Not Before: {date_text(certificate.not_valid_before_utc)}",
        f"    Not After : {date_text(certificate.not_valid_after_utc)}",
        *(f"Subject: {name_text(certificate.subject)}", "Subject Public Key Info:"),
        *(f"    {row}" for row in _key(certificate.public_key())),
        *["X509v3 extensions:"] * bool(known),
        *(f"    {row}" for row in known),
    )
    yield from (f"        {row}" for row in rows)
    yield from (f"    {algorithm}", "    Signature Value:", *_dump(certificate.signature, 18, 8))
