"""Only what Debian signed is taken from a mirror."""

import contextlib
import lzma
import random
import shutil
import subprocess

import pysequoia
import pytest

from cluster.cli import main
from shellgames.errors import OperatorError
from shellgames.images.archive import Archive
from shellgames.images.builder import fetch_program
from shellgames.images.control import compare
from shellgames.images.downloads import Downloads
from shellgames.images.errors import MirrorUnreachable, Untrusted
from shellgames.images.sources import Source, at_mirror, default_sources, parse_sources
from tests.support.mirror import INDEX, RELEASE, SUITE, trusted_mirror

PACKAGE = "pool/tool_1.0.deb"


@pytest.fixture
def mirror(tmp_path, monkeypatch, empty_cache):
    monkeypatch.setattr("shellgames.images.builder.host_architecture", lambda: "amd64")
    with trusted_mirror(tmp_path / "mirror", monkeypatch) as served:
        served.add("tool", files={"usr/bin/tool": b"the program"})
        served.publish()
        yield served


def fetch(mirror):
    return fetch_program("tool", "/usr/bin/tool", SUITE, mirror.url)


def test_a_program_is_fetched_once(mirror):
    assert fetch_program("tool", "/usr/bin/tool", download=False) is None
    assert fetch(mirror).read_bytes() == b"the program"
    shutil.rmtree(mirror.directory)
    assert fetch(mirror).read_bytes() == b"the program"


def flip_a_bit(mirror, path):
    content = bytearray(mirror.read(path))
    content[-9] ^= 1
    mirror.write(path, content)


def sign_with_another_key(mirror):
    """The mirror offers that key as Debian's, too."""
    key = pysequoia.Tsk.generate("archive")
    keyring = {"usr/share/keyrings/archive.gpg": bytes(key.extract_certificate())}
    mirror._paragraphs.pop(0)
    mirror.add("debian-archive-keyring", files=keyring)
    mirror.publish(key)


def list_another_package_under_the_old_signature(mirror):
    signature = mirror.read(RELEASE).partition(b"-----BEGIN PGP SIGNATURE")
    mirror.add("tool", "2.0", files={"usr/bin/tool": b"another"})
    mirror.publish()
    mirror.write(RELEASE, mirror.read(RELEASE).partition(signature[1])[0] + b"".join(signature[1:]))


FAULTS = {
    "changed package": (lambda m: flip_a_bit(m, PACKAGE), "checksum"),
    "cut package": (lambda m: m.write(PACKAGE, m.read(PACKAGE)[:100]), "checksum"),
    "longer package": (lambda m: m.write(PACKAGE, m.read(PACKAGE) * 2), "longer"),
    "changed index": (lambda m: m.write(INDEX, lzma.compress(b"")), "checksum"),
    "changed release": (list_another_package_under_the_old_signature, "signature"),
    "another key": (sign_with_another_key, "signature"),
    "a login page": (lambda m: m.write(RELEASE, b"<html>Please sign in</html>"), "keys"),
    "another suite": (lambda m: m.publish(Codename="buster"), "is for buster"),
    "expired": (lambda m: m.publish(**{"Valid-Until": "Sat, 17 Feb 2024 11:07:25 UTC"}), "expired"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_tampered_mirror_is_refused_and_leaves_nothing(mirror, empty_cache, fault):
    damage, complaint = FAULTS[fault]
    damage(mirror)
    with pytest.raises(Untrusted, match=complaint):
        fetch(mirror)
    left = [path for path in empty_cache.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert [path.read_bytes() for path in left] in ([], [mirror.read(INDEX)])


def test_a_damaged_download_in_the_cache_is_fetched_again(mirror, empty_cache):
    fetch(mirror).unlink()
    for path in (empty_cache / "archives").iterdir():
        path.write_bytes(b"rot")
    assert fetch(mirror).read_bytes() == b"the program"


def test_a_missing_file_is_named(mirror):
    (mirror.directory / PACKAGE).unlink()
    with pytest.raises(MirrorUnreachable, match=PACKAGE):
        fetch(mirror)


def test_image_build_takes_its_mirror_from_the_persona_or_the_flag(mirror, tmp_path, capsys):
    sources = f'files."/etc/apt/sources.list".text = "deb {mirror.url}/own bookworm main"'
    (tmp_path / "p.toml").write_text(f'version = 1\nname = "p"\n{sources}')
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SHELLGAMES_PERSONAS__MIRROR", raising=False)
        assert main(["image", "build", str(tmp_path / "p.toml")]) == 2
    assert f"{mirror.url}/own/dists/bookworm/InRelease" in capsys.readouterr().err
    assert main(["image", "build", "web", "--mirror", f"{mirror.url}/other/"]) == 2
    assert f"{mirror.url}/other/dists/bookworm/InRelease" in capsys.readouterr().err


def test_dependencies_follow_versions_alternatives_and_virtual_names(mirror, tmp_path):
    mirror.add("app", Depends="old (>= 2) | new, mailer, second | first, cycle")
    mirror.add("old", "2~rc1")
    mirror.add("new", "1.10")
    mirror.add("new", "1.9")
    mirror.add("exim", Provides="mailer")
    mirror.add("cycle", Depends="app")
    mirror.add("first")
    mirror.add("second")
    mirror.publish()
    with contextlib.closing(Downloads(tmp_path)) as downloads:
        archive = Archive([Source(mirror.url, SUITE)], "amd64", downloads)
    chosen = archive.resolve(["app", "first"])
    assert [*chosen] == ["new", "exim", "first", "cycle", "app"]
    assert chosen["new"].version == "1.10"
    with pytest.raises(OperatorError, match="did you mean 'exim'"):
        archive.resolve(["Exim"])


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_versions_are_ordered_as_dpkg_orders_them():
    choose = random.Random(1).choice
    pieces = ["", "", "0", "1", "10", ".", "~", "a", "+b", "-1", ".0"]
    for _ in range(150):
        pair = [choose(["1", "1", "1:1"]) + choose(pieces) + choose(pieces) for _ in "ab"]
        relation = {-1: "lt", 0: "eq", 1: "gt"}[compare(*pair)]
        assert not subprocess.call(["dpkg", "--compare-versions", pair[0], relation, pair[1]]), pair


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_both_of_apts_formats_are_read(newline):
    lines = "# deb http://x y z\n deb [arch=amd64] http://m/debian/ trixie main contrib # why\n"
    fields = "Types: deb\nURIs: http://m/debian\nSuites: trixie\nComponents: main contrib\n"
    for text in (lines, fields):
        expected = [Source("http://m/debian", "trixie", ("main", "contrib"))]
        assert parse_sources(text.replace("\n", newline)) == expected


def test_security_updates_lie_beside_another_mirror():
    moved = at_mirror(default_sources("bookworm"), "http://m/debian/")
    assert [each.mirror for each in moved] == [*["http://m/debian"] * 2, "http://m/debian-security"]
