"""openssl's x509, req and verify."""

import contextlib
import hashlib
import ipaddress
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from shellgames.programs.accounts.asking import ask
from shellgames.programs.openssl import describing, keys
from shellgames.programs.openssl.describing import NAMES, date_text, name_hash, name_text
from shellgames.programs.openssl.request import Refusal, Request
from shellgames.programs.openssl.symmetric import DIGESTS, chosen_digest

MOST_DAYS = 365_000
_QUESTIONS = {
    "C": ("Country Name (2 letter code)", "AU"),
    "ST": ("State or Province Name (full name)", "Some-State"),
    "L": ("Locality Name (eg, city)", ""),
    "O": ("Organization Name (eg, company)", "Internet Widgits Pty Ltd"),
    "OU": ("Organizational Unit Name (eg, section)", ""),
    "CN": ("Common Name (e.g. server FQDN or YOUR name)", ""),
    "emailAddress": ("Email Address", ""),
}


async def _load(request: Request, path: str) -> x509.Certificate:
    content = await request.read_object("certificate", path)
    for load in (x509.load_pem_x509_certificate, x509.load_der_x509_certificate):
        with contextlib.suppress(ValueError, x509.InvalidVersion):
            return load(content)
    source = "<stdin>" if path == "-" else path
    raise Refusal(f"Could not read certificate from {source}", "Unable to load certificate")


def _hash_for(key: keys.Key) -> hashes.SHA256 | None:
    return None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()


def _issue(
    request: Request, asked: x509.CertificateSigningRequest, issuer: x509.Name, key: keys.Key
) -> x509.Certificate:
    now, days = datetime.now(UTC), request.number(request.options.get("days", "30"), MOST_DAYS)
    builder = x509.CertificateBuilder(
        issuer,
        asked.subject,
        asked.public_key(),
        x509.random_serial_number(),
        now,
        now + timedelta(days),
    )
    if request.verb == "req":
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        builder = builder.add_extension(own, False)
        builder = builder.add_extension(x509.AuthorityKeyIdentifier(own.digest, None, None), False)
        builder = builder.add_extension(x509.BasicConstraints(True, None), True)
        for extension in asked.extensions:
            builder = builder.add_extension(extension.value, False)
    return builder.sign(key, _hash_for(key))


async def _signed(request: Request) -> x509.Certificate:
    asked = x509.load_pem_x509_csr(
        await request.read_object("request", request.options.get("in", "-"))
    )
    request.call.write_error(
        f"Certificate request self-signature ok\nsubject={name_text(asked.subject)}\n"
    )
    if "CA" not in request:
        key = await keys.load_key(request, "key" if "key" in request else "signkey")
        return _issue(request, asked, asked.subject, key)
    authority = await _load(request, request.options["CA"])
    return _issue(request, asked, authority.subject, await keys.load_key(request, "CAkey"))


async def x509_(request: Request) -> None:
    options = request.options
    certificate = await (
        _signed(request) if "req" in request else _load(request, options.get("in", "-"))
    )
    text = "".join(f"{row}\n" for name in options for row in _facts(request, certificate, name))
    if "checkend" in request:
        soon = datetime.now(UTC) + timedelta(seconds=request.number(options["checkend"], 1 << 32))
        request.call.status = int(certificate.not_valid_after_utc < soon)
        text += f"Certificate will {'not ' * (not request.call.status)}expire\n"
    encoding = Encoding.DER if options.get("outform", "").upper() == "DER" else Encoding.PEM
    is_shown = "noout" not in request and "checkend" not in request
    await request.write(text.encode() + certificate.public_bytes(encoding) * is_shown)


def _facts(request: Request, certificate: x509.Certificate, option: str) -> Iterator[str]:
    key = certificate.public_key()
    if option == "text":
        yield from describing.describe(certificate)
    if option in ("subject", "issuer"):
        yield f"{option}={name_text(getattr(certificate, option))}"
    if option in ("startdate", "dates"):
        yield f"notBefore={date_text(certificate.not_valid_before_utc)}"
    if option in ("enddate", "dates"):
        yield f"notAfter={date_text(certificate.not_valid_after_utc)}"
    if option == "serial":
        digits = f"{certificate.serial_number:X}"
        yield f"serial={'0' * (len(digits) % 2)}{digits}"
    if option in ("hash", "subject_hash", "issuer_hash"):
        yield name_hash(certificate.issuer if option == "issuer_hash" else certificate.subject)
    if option == "fingerprint":
        name = chosen_digest(request, "SHA1")
        value = hashlib.new(name.replace("-", "_"), certificate.public_bytes(Encoding.DER))
        yield f"{name if name in DIGESTS else 'SHA1'} Fingerprint={value.digest().hex(':').upper()}"
    if option == "modulus" and isinstance(key, rsa.RSAPublicKey):
        yield f"Modulus={key.public_numbers().n:X}"
    if option == "pubkey":
        yield key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode().strip()
    if option == "ext":
        wanted = request.options["ext"].lower().replace("alt", "alternative")
        for heading, text in describing.extensions(certificate):
            if heading[7:].partition(":")[0].replace(" ", "").lower() in wanted.split(","):
                yield from (heading, f"    {text}")


async def _subject(request: Request) -> x509.Name:
    if "subj" in request:
        pairs = [each.partition("=")[::2] for each in request.options["subj"].split("/")[:32]]
    else:
        pairs = []
        for name, (question, usual) in _QUESTIONS.items():
            answer = "" if "batch" in request else await ask(request.call, f"{question} [{usual}]:")
            if answer is None:
                raise Refusal("Error making certificate request")
            pairs.append((name, (answer or usual) * (answer != ".")))
    return x509.Name(
        [x509.NameAttribute(NAMES[k], value) for k, value in pairs if k in NAMES and value]
    )


async def req(request: Request) -> None:
    options = request.options
    if "in" in request:
        asked = x509.load_pem_x509_csr(await request.read_object("request", options["in"]))
        rows = [f"subject={name_text(asked.subject)}\n"] * (
            "subject" in request or "text" in request
        )
        await request.write(
            "".join(rows).encode() + asked.public_bytes(Encoding.PEM) * ("noout" not in request)
        )
        return
    if "key" in request:
        key = await keys.load_key(request, "key")
    else:
        key = await keys.new_key(request, options.get("newkey", "rsa"))
        options.setdefault("keyout", "privkey.pem")
        await request.write(keys.private_pem(key), "keyout", 0o600)
        request.call.write_error("-----\n")
    builder = x509.CertificateSigningRequestBuilder(await _subject(request))
    kind, _, listed = options.get("addext", "").partition("=")
    if kind.strip() == "subjectAltName":
        parts = (each.strip().partition(":") for each in listed.split(",")[:64])
        names = [
            x509.IPAddress(ipaddress.ip_address(v)) if k == "IP" else x509.DNSName(v)
            for k, _, v in parts
        ]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    asked = builder.sign(key, _hash_for(key))
    made = _issue(request, asked, asked.subject, key) if "x509" in request else asked
    await request.write(made.public_bytes(Encoding.PEM))


async def verify(request: Request) -> None:
    """An issuer is trusted by its name. Signatures are not checked."""
    call = request.call
    authority = await _load(request, request.options["CAfile"]) if "CAfile" in request else None
    for path in call.inputs(request.operands):
        certificate = await _load(request, path)
        issuer, fault = certificate.issuer, ""
        is_named = authority is not None and authority.subject == issuer
        if not (is_named or call.files.probe(f"/etc/ssl/certs/{name_hash(issuer)}.0")):
            fault = "20 at 0 depth lookup: unable to get local issuer certificate"
            if issuer == certificate.subject:
                fault = "18 at 0 depth lookup: self-signed certificate"
        elif certificate.not_valid_after_utc < datetime.now(UTC):
            fault = "10 at 0 depth lookup: certificate has expired"
        if fault:
            subject = name_text(certificate.subject)
            call.write_error(f"{subject}\nerror {fault}\nerror {path}: verification failed\n")
            call.status = 2
        await call.print(*[f"{'stdin' if path == '-' else path}: OK"] * (not fault))
