"""A small Debian mirror on loopback, signed with a key that is made for the test."""

import contextlib
import functools
import hashlib
import http.server
import io
import lzma
import tarfile
import threading

import pysequoia

from shellgames.images import signatures

SUITE = "bookworm"
INDEX = f"dists/{SUITE}/main/binary-amd64/Packages.xz"
RELEASE = f"dists/{SUITE}/InRelease"


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def deb_of(control, files, **scripts):
    parts = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar_of({"control": control.encode(), **scripts}),
        "data.tar.gz": tar_of(files),
    }
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(content):<10}`\n".encode() + content + b"\n" * (len(content) % 2)
        for name, content in parts.items()
    )


class Mirror:
    def __init__(self, directory, url):
        self.directory, self.url = directory, url
        self.key = pysequoia.Tsk.generate("archive")
        self._paragraphs = []
        keyring = {"usr/share/keyrings/archive.gpg": bytes(self.key.extract_certificate())}
        self.add("debian-archive-keyring", files=keyring)

    def add(self, name, version="1.0", files=None, **fields):
        fields = {"Package": name, "Version": version, "Architecture": "amd64", **fields}
        control = "".join(f"{key}: {value}\n" for key, value in fields.items())
        package, path = deb_of(control, files or {}), f"pool/{name}_{version}.deb"
        self.write(path, package)
        digest = hashlib.sha256(package).hexdigest()
        self._paragraphs += [f"{control}Filename: {path}\nSize: {len(package)}\nSHA256: {digest}\n"]

    def publish(self, key=None, **fields):
        index = lzma.compress("\n".join([*self._paragraphs, ""]).encode(), preset=0)
        self.write(INDEX, index)
        listed = (
            f"\n {hashlib.sha256(index).hexdigest()} {len(index)} main/binary-amd64/Packages.xz"
        )
        release = {"Label": "Debian", "Suite": "stable", "Codename": SUITE, **fields}
        release |= {"Date": "Sat, 10 Feb 2024 11:07:25 UTC", "SHA256": listed}
        text = "".join(f"{name}: {value}\n" for name, value in release.items()).encode()
        signer = (key or self.key).signer()
        self.write(RELEASE, pysequoia.sign(signer, text, mode=pysequoia.SignatureMode.CLEAR))

    def read(self, path):
        return (self.directory / path).read_bytes()

    def write(self, path, content):
        (self.directory / path).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / path).write_bytes(content)


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def trusted_mirror(directory, monkeypatch):
    handler = functools.partial(_Quiet, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        mirror = Mirror(directory, f"http://127.0.0.1:{server.server_port}")
        fingerprint = mirror.key.extract_certificate().fingerprint
        monkeypatch.setattr(signatures, "FINGERPRINTS", {fingerprint})
        try:
            yield mirror
        finally:
            server.shutdown()
