import gzip
import hashlib
import io
import json
import struct
import tarfile

import pytest
import zstandard

from cluster.cli import main
from shellgames.errors import OperatorError
from shellgames.images.importing import reading
from shellgames.images.importing.importer import import_system
from tests.support.shell import open_shell

ARM64 = b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack("<HH", 2, 183).ljust(60, b"\0")
HASH = b"$6$saltsalt$" + b"h" * 86
KEY = b"-----BEGIN OPENSSH PRIVATE KEY-----\n" + b"k" * 70
BASE = {
    "bin/busybox": ARM64 + b"BusyBox v1.36.1 (2023-07-27 17:12:24 UTC)\0",
    **{f"bin/{name}": "-> busybox" for name in ("sh", "cat", "uname")},
    "etc/os-release": b'ID=alpine\nPRETTY_NAME="Alpine Linux v3.19"\n',
    "etc/passwd": b"root:%b:0:0:root:/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\n" % HASH,
    "lib/modules/6.6.9-0-lts/modules.dep": b"",
    "lib/modules/6.6.14-0-lts/modules.dep": b"",
    "usr/sbin/dropbear": ARM64 + b"SSH-2.0-dropbear_2022.83\0",
}
SECRETS = {
    "etc/shadow": b"root:%b:19000::::::\n" % HASH,
    "etc/ssh/ssh_host_rsa_key.pub": b"ssh-rsa AAAA\n",
    "etc/dropbear/dropbear_rsa_host_key": b"\0\0\0\x07ssh-rsa\0secret",
    "srv/a-copy": b"\0\0\0\x07ssh-rsa\0secret",
    "srv/notes": KEY,
    "srv/old-accounts": b"root:abJnggxhB/yWI:9000:0:::::\n",
    "srv/backup": gzip.compress(HASH),
    "srv/app/.env": b"A=b\n",
    "var/lib/mysql/user.MAD": b"*2470C0C06DEE42FD",
}


def tar_of(files):
    """A text is `-> TARGET` for a symbolic link, or `== TARGET` for a hard one."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.mode, member.mtime = 0o755, 1_700_000_000
            if isinstance(content, str):
                member.type = tarfile.SYMTYPE if content.startswith("->") else tarfile.LNKTYPE
                member.linkname, content = content[3:], b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def saved(layers):
    files = {f"{number}/layer.tar": layer for number, layer in enumerate(layers)}
    return {**files, "manifest.json": json.dumps([{"Layers": [*files]}]).encode()}


def oci(layers):
    files = {"oci-layout": b"{}"}

    def blob(content):
        files[f"blobs/sha256/{(digest := hashlib.sha256(content).hexdigest())}"] = content
        return {"digest": f"sha256:{digest}"}

    packed = [blob(gzip.compress(layers[0])), *(blob(zstandard.compress(x)) for x in layers[1:])]
    index = {"manifests": [blob(json.dumps({"layers": packed}).encode())]}
    outer = {"manifests": [blob(json.dumps(index).encode()), {"digest": "sha256:unsaved"}]}
    return files | {"index.json": json.dumps(outer).encode()}


def write_directory(files, top):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (top / name).symlink_to(content[3:])
        else:
            (top / name).write_bytes(content)
    return top


@pytest.fixture
def imported(empty_cache, tmp_path):
    def run(archive):
        (tmp_path / "source").write_bytes(archive)
        return import_system(tmp_path / "source")

    return run


def contents(result):
    return {each.path: result.rootfs.read(each.digest) for each in result.rootfs.entries()}


@pytest.mark.parametrize("layout", [saved, oci])
def test_layers_are_laid_in_order_and_what_they_remove_is_not_in_the_pack(imported, layout):
    first = {**BASE, "a/gone": b"removed later", "b/old": b"old", "c/in": b"c", "d": b"one"}
    second = {"a/.wh.gone": b"", "b/.wh..wh..opq": b"", "b/new": b"new", "c": b"file", "e": "== d"}
    first |= {"l": "-> b"}
    second |= {"c/.wh.in": b"", "l/linked": b"new"}
    unpadded = tar_of(second).rstrip(b"\0")
    result = imported(tar_of(layout([tar_of(first), unpadded])))
    found = {p: c for p, c in contents(result).items() if len(p.split("/")[1]) == 1 and c}
    assert found == {
        "/b/new": b"new",
        "/b/linked": b"new",
        "/c": b"file",
        "/d": b"one",
        "/e": b"one",
    }
    targets = {each.path: each.target for each in result.rootfs.entries()}
    assert (targets["/e"], targets["/l"]) == ("/d", "b")
    assert result.rootfs.read(hashlib.sha256(b"removed later").hexdigest()) == b""


def test_a_hard_link_to_a_secret_is_left_out_with_it(imported):
    result = imported(tar_of({**BASE, "etc/machine-id": b"c0ffee\n", "id": "== etc/machine-id"}))
    assert result.left_out == dict.fromkeys(("/etc/machine-id", "/id"), "the machine's identity")


@pytest.mark.parametrize("is_directory", [True, False])
def test_secrets_are_listed_and_never_reach_the_pack(imported, tmp_path, is_directory):
    (tmp_path / "outside").write_bytes(b"the host's own")
    files = {**BASE, **SECRETS, "srv/link": f"-> {tmp_path}/outside"}
    if is_directory:
        result = import_system(write_directory(files, tmp_path / "tree"))
    else:
        result = imported(gzip.compress(tar_of(files)))
    assert {*result.left_out} == {f"/{name}" for name in SECRETS}
    for content in (*SECRETS.values(), BASE["etc/passwd"], b"the host's own"):
        assert result.rootfs.read(hashlib.sha256(content).hexdigest()) == b""
    assert contents(result)["/etc/passwd"] == BASE["etc/passwd"].replace(HASH, b"x")


def test_a_packages_own_file_is_kept_unless_it_is_changed_or_a_host_key(imported):
    listed = {"usr/share/test.pem": KEY, "usr/share/edited.pem": KEY, "etc/ssh/ssh_host_key": KEY}
    sums = "".join(f"{hashlib.md5(KEY).hexdigest()}  {name}\n" for name in listed)
    status = b"Package: p\nStatus: install ok installed\nVersion: 1\nArchitecture: arm64\n"
    dpkg = {"var/lib/dpkg/info/p.md5sums": sums.encode(), "var/lib/dpkg/status": status}
    result = imported(tar_of({**BASE, **listed, **dpkg, "usr/share/edited.pem": KEY + b"x"}))
    assert {*result.left_out} == {"/usr/share/edited.pem", "/etc/ssh/ssh_host_key"}
    assert [*result.rootfs.packages] == ["p"]


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (tar_of({**BASE, "a/../../up": b"x"}), "leads out"),
        (tar_of({**BASE, "link": "-> /tmp", "link/in": b"x"}), "below a link"),
        (tar_of({**BASE, "hard": "== /etc/hostname"}), "leads to no file"),
        (tar_of({**BASE, "n" * 70_000: b""}), "overlong header"),
        (gzip.compress(tar_of({**BASE, "zeros": bytes(2 << 20)})), "holds over"),
        (tar_of(BASE)[:1100], "no whole tar"),
        (b"not an archive", "no whole tar"),
        (tar_of({"srv/a": b"x"}), "lacks /bin/sh"),
        (tar_of({"manifest.json": b'[{"Layers": ["../../etc/passwd"]}]'}), "lacks"),
        (tar_of({"manifest.json": b"[" * 100_000}), "manifest is damaged"),
        (tar_of(oci([tar_of(BASE)])).replace(b'{"layers"', b'{"layerz"'), "checksum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hostile_archive_is_refused(imported, empty_cache, monkeypatch, archive, cause):
    monkeypatch.setattr(reading, "UNPACKED_BYTES", 1 << 20)
    with pytest.raises(OperatorError, match=cause):
        imported(archive)
    assert [p for p in empty_cache.rglob("*") if p.is_file() and p.suffix != ".lock"] == []


async def test_the_command_writes_a_persona_that_takes_its_facts_from_the_image(
    empty_cache, tmp_path, capsys
):
    (tmp_path / "alpine.tar").write_bytes(tar_of({**BASE, **SECRETS, "bin/id": "== bin/busybox"}))
    persona = tmp_path / "my box.toml"
    assert main(["image", "import", str(tmp_path / "alpine.tar"), "--to", str(persona)]) == 0
    assert "left out '/etc/shadow': password hashes" in capsys.readouterr().out
    assert 'banner = "dropbear_2022.83"' in persona.read_text()
    shell = await open_shell(persona=persona)
    assert "BusyBox v1.36.1 (2023-07-27 17:12:24 UTC) built-in shell" in shell.banner
    assert shell.memory.machine.persona.system.distribution == "Alpine Linux v3.19"
    assert await shell.run("uname -rm; id -u ann; dpkg; cat /none") == (
        "6.6.14-0-lts aarch64\n1000\n-sh: dpkg: not found\n"
        "cat: can't open '/none': No such file or directory\n"
    )
    shadow = await shell.run("cat /etc/shadow")
    assert shadow.startswith("root:$y$")
    await shell.close()
