"""Personas as operators write them, and `shellgames persona`."""

import io
import os
import shutil
import subprocess
import tarfile

import pytest

from cluster.cli import main
from shellgames.errors import OperatorError
from shellgames.images.secret_files import secret_content
from shellgames.personas import build_image, load_persona
from shellgames.personas.importing import read_source
from tests.support.shell import open_shell

HEADER = 'version = 1\nname = "mail"\n'
PERSONA = f"""{HEADER}
[host]
names = ["mx"]
[accounts]
vmail = {{ uid = 1200, groups = ["sudo"] }}
[services.relay]
listens = ["tcp 0.0.0.0:25"]
processes = [{{ command = "/opt/relay --quiet", user = "vmail" }}]
[files."/bin/hello"]
text = '''
#!/bin/sh
echo {{{{hostname}}}}
'''
mode = "755"
"""


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


async def test_a_small_file_makes_a_whole_host(tmp_path):
    shell = await open_shell("vmail", persona=write(tmp_path, {"p": PERSONA}) / "p")
    assert await shell.run("hello; pwd; groups") == "mx\n/home/vmail\nvmail sudo\n"
    assert '0.0.0.0:25 0.0.0.0:* users:(("relay"' in " ".join((await shell.run("ss -ltnp")).split())
    await shell.close()


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    (tmp_path / "windows").write_text(PERSONA, "utf-8-sig", newline="\r\n")
    assert load_persona(tmp_path / "windows") == load_persona(write(tmp_path, {"p": PERSONA}) / "p")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name = ", "not TOML"),
        ('version = 2\nname = "a"', "version"),
        (HEADER + 'pakages = ["vim"]', "pakages"),
        (HEADER + 'packages = ["Nginx"]', "did you mean 'nginx'"),
        (HEADER + "accounts.a = { uid = 0 }", "root and a have uid 0"),
        (HEADER + 'accounts.a = { uid = 1000, groups = ["wheel"] }', "no group 'wheel'"),
        (HEADER + 'files."/a" = { owner = "nobdy" }', "did you mean 'nobody'"),
        (HEADER + 'files."/a/../b" = {}', "absolute path"),
        (HEADER + 'files."/a" = { mode = "rwx" }', "octal"),
        (HEADER + 'files."/a" = { text = "", size = 1 }', "only one of"),
        (HEADER + 'files."/a" = { text = "{{hostnam}}" }', "field 'hostnam'"),
        (HEADER + 'files."/a" = { source = "missing" }', "No such file"),
        (HEADER + 'files."/etc" = { text = "" }', "has a directory there"),
        (HEADER + 'files."/etc/hosts/a" = { text = "" }', "no directory"),
    ],
)
def test_a_mistake_is_named_in_one_line(tmp_path, text, complaint):
    with pytest.raises(OperatorError, match=complaint) as raised:
        build_image(load_persona(write(tmp_path, {"p": text}) / "p"))
    assert "\n" not in str(raised.value)


def test_list_and_check(capsys):
    assert main(["persona", "list"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == ["database", "device", "gpu", "web", "workstation"]
    assert main(["persona", "check", "wbe"]) == 2
    assert "one of database, device, gpu, web" in capsys.readouterr().err


async def test_imported_content_is_served_without_secrets_or_outside_files(tmp_path, capsys):
    write(tmp_path, {"outside/note": "private"})
    site = write(
        tmp_path / "site",
        {"a/page.html": "{{hostname}}\n", ".env": "A=1", "db.php": "$password = 'hunter2222';"},
    )
    (site / "out").symlink_to("../outside")
    (site / "absolute").symlink_to(tmp_path / "outside/note")
    (site / "index.html").symlink_to("a/page.html")
    os.mkfifo(site / "pipe")
    persona = tmp_path / "mine.toml"
    command = ["persona", "import", str(site), "--to", str(persona), "--at", "/srv/site"]
    assert main([*command, "--owner", "nobdy"]) == 2
    assert not persona.exists()
    assert main([*command, "--owner", "deploy"]) == 0
    report = capsys.readouterr().out
    assert all(f"left out '{n}'" in report for n in (".env", "db.php", "out", "absolute", "pipe"))
    assert main(command) == 2
    shell = await open_shell(persona=persona)
    shown = await shell.run("cd /srv/site; ls -A; cat index.html; stat -c %U a/page.html")
    assert shown == "a  index.html\n{{hostname}}\ndeploy\n"
    await shell.close()


def test_nothing_in_a_tar_file_leads_out_of_the_tree(tmp_path):
    members = {"./kept": "", "../up": "", "/root": "", "out": "/etc", "out/x": ""}
    members |= {"d/top": "..", "chain": "d/top/..", "id_rsa": ""}
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        for name, target in members.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE if target else tarfile.REGTYPE, target
            archive.addfile(member, io.BytesIO())
    found = read_source(tmp_path / "a.tgz")
    assert set(found.files) == {"kept", "d/top"}
    assert set(found.left_out) == {"../up", "/root", "out", "out/x", "chain", "id_rsa"}
    with pytest.raises(OperatorError, match="no whole tar file"):
        read_source(write(tmp_path, {"b.tar": "text"}) / "b.tar")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_checkout_gives_neither_its_history_nor_what_it_ignores(tmp_path):
    write(tmp_path, {".gitignore": "build/\n*.log\n", "a.py": "", "build/b": "", "c.log": ""})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    found = read_source(tmp_path)
    assert (set(found.files), set(found.left_out)) == ({".gitignore", "a.py"}, {".git"})


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("define('DB_PASSWORD', 'hunter2222');", True),
        ('{"apiKey": "0123456789abcdef"}', True),
        ("db:\r\n  password: hunter2222\r\n", True),
        ("export SECRET_KEY=hunter2222", True),
        ("postgres://app:hunter2@db/app", True),
        ("-----BEGIN EC PRIVATE KEY-----", True),
        ("password = request.form['password']", False),
        ("password: ${DB_PASSWORD}", False),
        ('<input type="password" name="password">', False),
        ("See https://example.com:8443/a@b", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_counts_as_a_secret(text, is_secret, encoding):
    assert bool(secret_content(text.encode(encoding))) == is_secret
