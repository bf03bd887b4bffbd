"""The shipped personas' own content, and what an operator can add to it."""

import re

import pytest

from shellgames.errors import OperatorError
from shellgames.events import BaitRead
from shellgames.kernel.limits import Limits
from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT
from shellgames.personas import derive_decoy, load_persona, open_view
from tests.support.shell import HOST, image_of, open_shell

PERSONAS = ("web", "database", "gpu")
INSTALLATIONS = 24  # enough for every alternative of every line to come up


def installation(persona, number):
    image = image_of(persona)
    decoy = derive_decoy(b"secret %d" % number, HOST, image.persona)
    return open_view(image, decoy, {}, Limits().quota)


def read(memory, path):
    return Files(memory.tree, ROOT).read(path).decode()


@pytest.mark.parametrize("persona", PERSONAS)
async def test_every_line_of_every_history_works(persona):
    """Hops need a gateway, so here they only have to name a host of the user's ~/.ssh/config."""
    paths = [path for path in load_persona(persona).files if path.endswith("/.bash_history")]
    tried, failed = set(), []
    for memory in (installation(persona, number) for number in range(INSTALLATIONS)):
        for path in paths:
            user, lines = path.split("/")[-2], read(memory, path).splitlines()
            for line in lines:
                if line.startswith("ssh "):
                    assert f"Host {line[4:]}\n" in read(memory, f"/home/{user}/.ssh/config")
                elif (kind := (user, re.sub(r"-a \w+", "", line))) not in tried:
                    tried.add(kind)
                    shell = await open_shell(user, memory=memory)
                    result = await shell.execute(line)
                    await shell.close()
                    if result.status or not re.fullmatch(
                        rb"(?s)(Warning|WARNING|nginx: the|\s*%|$).*", result.stderr.strip()
                    ):
                        failed.append((user, line, result.status, result.stderr))
    assert len(tried) > 20
    assert not failed, "\n".join(map(str, failed))


@pytest.mark.parametrize("persona", PERSONAS)
def test_no_sentence_is_common_to_all_installations(persona):
    files = load_persona(persona).files
    own = [p for p, f in files.items() if f.text and re.match("/(var/www|home|usr/local|data)", p)]
    common = None
    for memory in (installation(persona, number) for number in range(8)):
        text = "\n".join(read(memory, path) for path in own)
        assert "{{" not in text
        sentences = {*re.findall(r"[A-Z][a-z]+(?: [a-z,]+){2,}", text)}
        assert sentences
        common = sentences if common is None else common & sentences
    assert not common


def test_installations_share_no_customers_or_code():
    first, second = installation("web", 1), installation("web", 2)
    for path in ("src/db.php", "src/cart.php", "src/checkout.php", "public/assets/site.css"):
        assert read(first, f"/var/www/shop/{path}") != read(second, f"/var/www/shop/{path}")
    rows = "/var/lib/mysql/shop/customers.ibd"
    hashes = [
        {*re.findall(rb"\$2y\$10\$.{53}", Files(m.tree, ROOT).read(rows))} for m in (first, second)
    ]
    assert all(hashes)
    assert not hashes[0] & hashes[1]


MINE = """
version = 1
name = "mine"
packages = ["mariadb-server"]

[words]
team = ["ops", "infra"]

[databases.mariadb]
source = "crm.sql"

[files]
"/usr/local/bin/queue" = { source = "queue.sh", fields = true, mode = "755" }
"/root/.aws/credentials" = { source = "canary", mode = "600", bait = true }
"""


def write_persona(folder, sql):
    (folder / "queue.sh").write_text('#!/bin/sh\necho "{{hostname}}: {{either 0 ;; 0}} waiting"\n')
    (folder / "canary").write_text("[default]\naws_access_key_id = {{not a field}}\n")
    (folder / "crm.sql").write_bytes(sql)
    (folder / "mine.toml").write_text(MINE)
    return folder / "mine.toml"


async def test_an_operator_adds_a_command_a_canary_and_a_database(tmp_path):
    sql = b"\xef\xbb\xbfCREATE DATABASE crm;\r\nuse crm;\r\n\r\nCREATE TABLE t (a text);\r\n"
    sql += b"INSERT INTO t VALUES ('{{hostname}}');\r\n"
    shell = await open_shell(persona=write_persona(tmp_path, sql))
    name = shell.memory.machine.hostname
    assert (
        await shell.run("queue; mysql crm -BNe 'select a from t'") == f"{name}: 0 waiting\n{name}\n"
    )
    assert "{{not a field}}" in await shell.run("cat ~/.aws/credentials")
    assert [each.path for each in shell.logged(BaitRead)] == ["/root/.aws/credentials"]
    await shell.close()


def test_a_mistake_in_a_databases_script_is_named(tmp_path):
    with pytest.raises(OperatorError, match=r"No database selected.*CREATE TABLE t"):
        load_persona(write_persona(tmp_path, b"CREATE TABLE t (a text);"))
