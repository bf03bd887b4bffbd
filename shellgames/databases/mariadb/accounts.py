"""MariaDB's accounts and privileges."""

import fnmatch
import re

from shellgames.databases.sql.catalog import ALL, EVERYTHING, Account, Catalog
from shellgames.databases.sql.execution import Execution, Match, Statements
from shellgames.databases.sql.functions import native_password
from shellgames.databases.sql.grants import change_grant, privileges_in
from shellgames.databases.sql.results import Result, SqlError, columns_of

STATEMENTS = Statements()
SOCKET = "unix_socket"  # a flag: the system's user of the same name needs no password
LOCKED = "invalid"  # a password that nothing matches
GRANTING = "GRANT OPTION"

_ACCOUNT = r"(?P<user>STRING|NAME)(?:@(?P<host>STRING|NAME))?"
_IDENTIFIED = (
    r"(?: identified (?:by (?:password )?(?P<password>STRING)|(?:via|with) \w++"
    r"(?: (?:by|using|as) (?:password~\(~)?(?P<password>STRING)~\)?)?(?: or unix_socket)?))?"
)


def initial_catalog() -> Catalog:
    everything = {EVERYTHING: [ALL, GRANTING]}
    administrators = [
        Account(name=name, host="localhost", password=LOCKED, flags=[SOCKET], grants=everything)
        for name in ("root", "mysql")
    ]
    return Catalog(
        databases=dict.fromkeys(("information_schema", "mysql", "performance_schema", "sys"), ""),
        accounts=[
            Account(name="mariadb.sys", host="localhost", flags=["locked"]),
            *administrators,
        ],
    )


def accounts_for(catalog: Catalog, peer: str) -> list[Account]:
    """Return those that a client at `peer` may use, with exact hosts first."""
    names = (peer, "127.0.0.1") if peer == "localhost" else (peer,)

    def admits(account: Account) -> bool:
        return any(fnmatch.fnmatch(name, account.host.replace("%", "*")) for name in names)

    return sorted(filter(admits, catalog.accounts), key=lambda account: "%" in account.host)


def password_hash(run: Execution, account: Account) -> str:
    password = run.password_of(account)
    is_hash = password == LOCKED or re.fullmatch(r"\*[\dA-F]{40}", password)
    return password if is_hash else native_password(password)


def sees(account: Account, database: str) -> bool:
    scopes = (scope.partition(".")[0] for scope in account.grants)
    return database == "information_schema" or bool({"*", database} & {*scopes})


def require_privilege(run: Execution, privilege: str) -> None:
    if not run.account.may(privilege):
        raise SqlError("privilege", privilege=privilege)


def _named(run: Execution, match: Match) -> tuple[str, str]:
    if not match["user"] or match["user"].lower() == "current_user":
        return run.client.user, run.client.host
    host = run.syntax.identifier(match["host"] or "%")
    return run.syntax.identifier(match["user"])[:128], host[:255]


def _set_password(run: Execution, account: Account, literal: str | None) -> None:
    if literal is not None:
        account.password, account.secret = run.syntax.unquote(literal)[:256], None


@STATEMENTS.on(
    r"(?P<verb>create|alter|drop) (?P<lenient>or replace )?user "
    r"(?P<lenient>if (?:not )?exists )?(?P<accounts>.*)"
)
def change_accounts(run: Execution, match: Match) -> Result:
    verb = match["verb"].upper()
    require_privilege(run, "CREATE USER")
    for text in run.syntax.split(match["accounts"]):
        if not (one := run.match(rf"{_ACCOUNT}{_IDENTIFIED}(?: (?:with|require) .*)?", text)):
            raise run.syntax_error(text)
        name, host = _named(run, one)
        account = run.catalog.account(name, host)
        if (account is None) != (verb == "CREATE"):
            if match["lenient"]:
                continue
            raise SqlError("account", verb=verb, name=name, host=host)
        if account is None:
            run.catalog.accounts.append(account := Account(name=name, host=host))
        _set_password(run, account, one["password"])
        if verb == "DROP":
            run.catalog.accounts.remove(account)
        run.note(f"account {name}@{host}", verb.lower())
    return Result()


@STATEMENTS.on(rf"set password(?: for {_ACCOUNT})?~=~(?:password~\(~)?(?P<password>STRING)~\)?")
def set_password(run: Execution, match: Match) -> Result:
    name, host = _named(run, match)
    if match["user"] and not run.account.may("UPDATE", "mysql"):
        raise SqlError("database_denied", database="mysql")
    if not (account := run.catalog.account(name, host)):
        raise SqlError("no_account")
    _set_password(run, account, match["password"])
    run.note(f"account {name}@{host}", "password")
    return Result()


@STATEMENTS.on(
    r"(?:grant|(?P<revokes>revoke)) (?P<privileges>[\w,\s]+?) on (?P<scope>(?:(?:\*|NAME)\.)?"
    rf"(?:\*|NAME)) (?:to|from) {_ACCOUNT}{_IDENTIFIED}(?P<granting> with grant option)?"
)
def grant(run: Execution, match: Match) -> Result:
    *above, table = map(run.syntax.identifier, re.findall(rf"\*|{run.syntax.name}", match["scope"]))
    database = above[0] if above else run.database_of(None)
    if not run.account.may(GRANTING, database, table):
        used = "YES" if run.password_of(run.account) else "NO"
        raise SqlError(
            "password" if database == "*" else "database_denied", used=used, database=database
        )
    name, host = _named(run, match)
    account = run.catalog.account(name, host)
    if account is None:
        if not match["password"]:
            raise SqlError("no_grant" if match["revokes"] else "no_account", name=name, host=host)
        run.catalog.accounts.append(account := Account(name=name, host=host))
    _set_password(run, account, match["password"])
    privileges = privileges_in(match["privileges"]) + [GRANTING] * bool(match["granting"])
    change_grant(account, f"{database}.{table}", privileges, revokes=bool(match["revokes"]))
    verb = "revoke" if match["revokes"] else "grant"
    run.note(f"account {name}@{host}", f"{verb} {', '.join(privileges)} on {database}.{table}")
    return Result()


@STATEMENTS.on(rf"show grants(?: for {_ACCOUNT}(?:\(\))?)?")
def show_grants(run: Execution, match: Match) -> Result:
    name, host = _named(run, match)
    if name != run.client.user and not run.account.may("SELECT", "mysql"):
        raise SqlError("database_denied", database="mysql")
    if not (account := run.catalog.account(name, host)):
        raise SqlError("no_grant", name=name, host=host)
    lines = []
    for scope, held in ({EVERYTHING: list[str]()} | account.grants).items():
        privileges = ALL if ALL in held else ", ".join(p for p in held if p != GRANTING) or "USAGE"
        place = ".".join(part if part == "*" else f"`{part}`" for part in scope.split(".", 1))
        line = f"GRANT {privileges} ON {place} TO `{name}`@`{host}`"
        if scope == EVERYTHING and (hashed := password_hash(run, account)):
            if SOCKET in account.flags:
                line += f" IDENTIFIED VIA mysql_native_password USING '{hashed}' OR unix_socket"
            else:
                line += f" IDENTIFIED BY PASSWORD '{hashed}'"
        lines.append(line + " WITH GRANT OPTION" * (GRANTING in held))
    if SOCKET in account.flags:
        lines.append(f"GRANT PROXY ON ''@'%' TO '{name}'@'{host}' WITH GRANT OPTION")
    return Result(columns=columns_of([f"Grants for {name}@{host}"]), rows=[[n] for n in lines])
