"""PostgreSQL's roles and privileges."""

import base64
import functools
import hashlib
import hmac

from shellgames.databases.sql.catalog import Account, Catalog
from shellgames.databases.sql.execution import Execution, Match, Statements
from shellgames.databases.sql.grants import change_grant, privileges_in
from shellgames.databases.sql.results import Result, SqlError
from shellgames.posix.text import encode

STATEMENTS = Statements()
ATTRIBUTES = ("SUPERUSER", "CREATEROLE", "CREATEDB", "LOGIN", "REPLICATION", "BYPASSRLS")


def initial_catalog() -> Catalog:
    return Catalog(
        databases=dict.fromkeys(("postgres", "template0", "template1"), "postgres"),
        accounts=[Account(name="postgres", flags=[*ATTRIBUTES])],
    )


def password_hash(run: Execution, role: Account) -> str | None:
    run.meter.check()
    password = run.password_of(role)
    return _scram(password, f"{run.facts.hostname} {role.name}") if password else None


@functools.lru_cache(maxsize=64)
def _scram(password: str, owner: str) -> str:
    salt = hashlib.shake_128(encode(f"{owner} {password}")).digest(16)
    salted = hashlib.pbkdf2_hmac("sha256", encode(password), salt, 4096)
    client, server = (
        hmac.digest(salted, side, "sha256") for side in (b"Client Key", b"Server Key")
    )
    parts = (salt, hashlib.sha256(client).digest(), server)
    return "SCRAM-SHA-256$4096:{}${}:{}".format(*(base64.b64encode(p).decode() for p in parts))


def _role(run: Execution, text: str) -> Account:
    if role := run.catalog.account(name := run.syntax.identifier(text)):
        return role
    raise SqlError("no_role", name=name)


@STATEMENTS.on(
    r"(?P<verb>create|alter) (?P<kind>user|role) (?P<name>NAME)"
    r"(?: (?:password~(?P<password>STRING)|(?P<word>[\w-]++)|STRING))*+"
)
def define_role(run: Execution, match: Match) -> Result:
    verb, name = match["verb"].lower(), run.syntax.identifier(match["name"])
    words = {word.upper() for word in match.captures("word")}
    is_own_password = verb == "alter" and name == run.client.user and words <= {"WITH"}
    if not (is_own_password or {"SUPERUSER", "CREATEROLE"} & {*run.account.flags}):
        raise SqlError("role_denied", verb=verb)
    if verb == "create":
        if run.catalog.account(name):
            raise SqlError("role_exists", name=name)
        flags = ["LOGIN"] * (match["kind"].lower() == "user")
        run.catalog.accounts.append(Account(name=name, flags=flags))
    role = _role(run, match["name"])
    role.flags = [f for f in ATTRIBUTES if f in (*role.flags, *words) and f"NO{f}" not in words]
    if match["password"]:
        role.password, role.secret = run.syntax.unquote(match["password"])[:256], None
    run.note(f"role {name}", " ".join([verb, *role.flags]))
    return Result(f"{verb.upper()} ROLE")


@STATEMENTS.on(r"drop (?:user|role) (?P<lenient>if exists )?(?P<name>NAME)")
def drop_role(run: Execution, match: Match) -> Result:
    if not {"SUPERUSER", "CREATEROLE"} & {*run.account.flags}:
        raise SqlError("role_denied", verb="drop")
    name = run.syntax.identifier(match["name"])
    if match["lenient"] and not run.catalog.account(name):
        return Result("DROP ROLE", remark=f'role "{name}" does not exist, skipping')
    run.catalog.accounts.remove(_role(run, match["name"]))
    run.note(f"role {name}", "drop")
    return Result("DROP ROLE")


@STATEMENTS.on(
    r"(?P<verb>grant|revoke) (?P<privileges>[\w,\s]+?) (?:on (?:(?P<all>all tables in schema NAME)"
    r"|(?:database|schema|sequence|all sequences) .*?|(?:table )?(?P<table>TABLE)) )?"
    r"(?:to|from) (?P<role>NAME)(?: with .*)?"
)
def grant(run: Execution, match: Match) -> Result:
    verb, tables = match["verb"].upper(), run.catalog.tables_in(run.client.database)
    if match["table"]:
        tables = [run.table(*run.place_of(match["table"]), "GRANT OPTION")]
    elif not match["all"]:
        tables = []
    privileges = privileges_in(match["privileges"])
    for table in tables if match["role"].lower() != "public" else ():
        run.require("GRANT OPTION", table.database, table.name)
        role = _role(run, match["role"])
        change_grant(role, table.full_name, privileges, revokes=verb == "REVOKE")
    run.note(f"role {match['role']}", f"{verb.lower()} {', '.join(privileges)}")
    return Result(verb)
