"""The database clients and servers. Expected outputs were recorded from Debian 12's own."""

import asyncio
import gzip
import json
import re

import pytest

from shellgames.databases.sql.engine import Engine, Exhausted, Meter
from shellgames.databases.sql.results import SqlError
from shellgames.events import DatabaseQuery, MachineChanged
from shellgames.kernel.limits import Limits
from shellgames.posix.text import decode
from shellgames.programs.databases import sql_server
from tests.support.shell import CASES, open_shell

SHOP = "source /var/www/shop/.env; mysql -ushop -p$DB_PASSWORD shop"
ENDLESS = "with recursive r(n) as (select 1 union all select n + 1 from r)"


@pytest.fixture
async def web():
    shell = await open_shell()
    yield shell
    await shell.close()


@pytest.fixture
async def database():
    shell = await open_shell(persona="database")
    yield shell
    await shell.close()


async def output(shell, line):
    return decode((await shell.execute(f"exec 2>&1; {line}")).stdout)


@pytest.mark.parametrize(
    ("name", "persona"),
    [("mariadb", "web"), ("nginx", "web"), ("postgresql", "database"), ("redis", "database")],
)
async def test_clients_print_what_the_real_ones_did(name, persona):
    shell, wrong = await open_shell(persona=persona, limits=Limits(cpu_seconds=60)), []
    for case in map(json.loads, (CASES / "services" / f"{name}.jsonl").read_text().splitlines()):
        result = await shell.execute(f"cd /tmp; exec 2>&1; {case['input']}")
        ours = decode(result.stdout), result.status
        if ours != (case["output"], case["status"]):
            wrong.append((case, ours))
    await shell.close()
    assert not wrong


async def test_the_shops_password_opens_hundreds_of_customers_that_are_nobody(web):
    rows = (await output(web, f"{SHOP} -Ne 'select email, phone from customers'")).splitlines()
    assert 200 <= len(rows) < 1000
    nobody = r"[\w.]+@example\.(com|net|org)\t(NULL|\+44 7700 900\d{3})"
    assert all(re.fullmatch(nobody, row) for row in rows)
    assert web.logged(DatabaseQuery)[-1].username == "shop"


async def test_orders_add_up(web):
    query = (
        "select count(*), sum(abs(total - (select sum(quantity * price) from order_items "
        "where order_id = o.id)) > 0.001) from orders o join customers c on c.id = customer_id "
        "where c.created_at <= o.created_at and o.created_at <= now()"
    )
    orders = int(await output(web, "mysql shop -Ne 'select count(*) from orders'"))
    assert await output(web, f"mysql shop -Ne '{query}'") == f"{orders}\t0\n"


async def test_a_backup_restores_to_the_start_of_the_live_data(web):
    restore = (
        "mysql -e 'create database old'; zcat /var/backups/shop/shop-previous.sql.gz | mysql old"
    )
    assert await output(web, restore) == ""
    old, live = [
        await output(web, f"mysql {name} -e 'select * from customers'") for name in ("old", "shop")
    ]
    assert old.count("\n") > 200
    assert live.startswith(old)
    written = await output(web, "date -r /var/backups/shop/shop-latest.sql.gz '+on %F %k:%M:%S'")
    dump = gzip.decompress((await web.execute("cat /var/backups/shop/shop-latest.sql.gz")).stdout)
    assert decode(dump).endswith(f"-- Dump completed {written}")


async def test_the_billing_backup_restores(database):
    restore = "createdb old; zcat /srv/backups/billing-latest.sql.gz | psql -q old >/dev/null"
    assert await output(database, f"su - postgres -c '{restore}'") == ""
    old, live = [
        await output(database, f"su - postgres -c \"psql {name} -c 'table accounts'\"")
        for name in ("old", "billing")
    ]
    assert old == live
    assert old.count("\n") > 100


async def test_changes_last_with_the_view_and_reach_no_other(web):
    count = "mysql shop -Ne 'select count(*) from admins'"
    assert await output(web, count) == "3\n"
    assert not any(key.startswith("database/") for key in web.snapshot)
    await web.execute(
        f"{SHOP} -e \"insert into admins (username, password_hash) values ('x', '')\""
    )
    assert MachineChanged("database", "shop.admins", "1 rows inserted") in web.events
    later, other = await open_shell(snapshot=web.snapshot), await open_shell()
    assert [await output(each, count) for each in (later, other)] == ["4\n", "3\n"]
    await later.close()
    await other.close()


async def test_a_stopped_server_is_not_reached(web):
    assert await output(web, "stat -c '%F %U' /run/mysqld/mysqld.sock") == "socket mysql\n"
    assert "ERROR 2002" in await output(web, "systemctl stop mariadb; mysql -e 'select 1'")
    assert await output(web, "curl -so /dev/null -w '%{http_code}' localhost") == "500"


async def test_files_are_those_of_the_view(web, tmp_path):
    (tmp_path / "secret").write_text("the host's")
    assert await output(web, f"mysql -Ne \"select load_file('{tmp_path}/secret')\"") == "NULL\n"
    await web.execute(f"mkdir -pm777 {tmp_path}; chmod -R 777 /tmp")
    await web.execute(f"mysql -e \"select 'x' into outfile '{tmp_path}/out'\"")
    assert await output(web, f"cat {tmp_path}/out") == "x\n"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH '{}/a' AS a",
        "VACUUM INTO '{}/a'",
        "PRAGMA temp_store = FILE",
        "SELECT load_extension('{}/a')",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM pragma_database_list",
    ],
)
def test_the_engine_refuses_what_translation_would_never_write(sql, tmp_path):
    engine = Engine(b"", Meter(5), ignores_case=False)
    with pytest.raises(SqlError):
        engine.run(sql.format(tmp_path))
    assert not [*tmp_path.iterdir()]


def test_the_engine_stops_a_query_that_takes_too_much_memory():
    engine = Engine(b"", Meter(60, 8 << 20), ignores_case=False)
    with pytest.raises(Exhausted):
        engine.run(f"{ENDLESS} SELECT n || '{'x' * 9999}' AS t FROM r ORDER BY t")
    assert engine.meter.used_s < 60


async def test_a_runaway_query_is_stopped_and_holds_up_nobody(web, monkeypatch):
    monkeypatch.setattr(sql_server, "STATEMENT_S", 0.5)
    await web.execute("mysql -e 'select 1'")
    running = asyncio.ensure_future(output(web, f"mysql -e '{ENDLESS} select count(*) from r'"))
    turns = 0
    while not running.done():
        await asyncio.sleep(0.01)
        turns += 1
    assert "max_statement_time exceeded" in running.result()
    assert turns > 15


async def test_a_database_cannot_grow_without_end(web):
    double = "insert into t select * from t;" * 12
    fill = f"create table t (a text); insert into t values (repeat('a', 60000)); {double}"
    assert "is full" in await output(web, f'mysql shop -e "{fill}"')
    assert await output(web, "mysql shop -Ne 'select count(*) from t'") == "128\n"


@pytest.mark.parametrize(
    "sql",
    [
        "select " + "(" * 3000 + "1",
        "select repeat('a', 1e12), lpad('a', 1e12, 'b'), 'a' regexp '((a{999}){999}){999}'",
        "select * from `shop.admins`, (with `shop.admins` as (select 1) select 1) x",
        "select 1 from \udcff",
        "insert into admins () values ()",
        "insert into admins values ('a",
        "update admins, orders set x = 1",
        "delete from (select 1)",
        "create table t (a int, primary key ())",
        "create table t (a int default (select), b)",
        "alter table admins drop id, drop username, drop password_hash, drop role, drop created_at",
        "show tables where",
    ],
    ids=lambda sql: ascii(sql[:24]),
)
async def test_odd_statements_get_the_servers_own_errors(web, database, sql):
    stdin = sql.encode(errors="surrogateescape")
    for shell, client in ((web, "mysql shop"), (database, "su - postgres -c 'psql billing'")):
        errors = decode((await shell.execute(client, stdin)).stderr)
        assert re.search("(?m)^ERROR", errors)
        assert "sqlite" not in errors.lower()


async def test_mysql_at_a_terminal(web):
    assert await web.run("mysql -u shop -p shop") == "Enter password: "
    greeting = await web.run(web.memory.machine.decoy.password("shop"))
    assert "Welcome to the MariaDB monitor." in greeting
    assert greeting.endswith("\nMariaDB [shop]> ")
    assert await web.run("select 'a") == "    '> "
    assert await web.interrupt() == "MariaDB [shop]> "
    table = await web.run("select 1\n;")
    assert re.sub(r"\d\.\d+ sec", "T", table) == (
        "    -> +---+\n| 1 |\n+---+\n| 1 |\n+---+\n1 row in set (T)\n\nMariaDB [shop]> "
    )
    assert await web.run("exit") == "Bye\n"
    assert "select\\0401" in await web.run("cat ~/.mysql_history")


async def test_psql_at_a_terminal(database):
    assert await database.run("psql -h localhost -U billing_app billing") == (
        "Password for user billing_app: "
    )
    greeting = await database.run(database.memory.machine.decoy.password("billing"))
    assert greeting.endswith('Type "help" for help.\n\nbilling=> ')
    assert await database.run("begin;") == "BEGIN\nbilling=*> "
    assert await database.run("select (") == "billing(*> "
    assert (await database.run("z);")).endswith("^\nbilling=!> ")
    assert await database.run("commit;") == "ROLLBACK\nbilling=> "
    assert await database.run("\\q") == ""


async def test_redis_cli_at_a_terminal(database):
    assert await database.run("redis-cli") == "127.0.0.1:6379> "
    assert (await database.run("dbsize")).startswith("(error) NOAUTH")
    await database.run(f"auth {database.memory.machine.decoy.password('redis')}")
    assert (await database.run("type invoice:last_number")).startswith("string\n")
    assert await database.run("select 2") == "OK\n127.0.0.1:6379[2]> "
    assert database.logged(DatabaseQuery)[-1].query == "select 2"
