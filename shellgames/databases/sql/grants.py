"""GRANT and REVOKE, once each dialect has worked out to whom and on what."""

from shellgames.databases.sql.catalog import ALL, Account


def privileges_in(text: str) -> list[str]:
    names = [" ".join(each.upper().split())[:32] for each in text.split(",")[:64]]
    return [ALL if name == "ALL" else name for name in names if name != "USAGE"]


def change_grant(account: Account, scope: str, privileges: list[str], *, revokes: bool) -> None:
    held = account.grants.pop(scope, [])
    if not revokes:
        held = [*dict.fromkeys([*held, *privileges])]
    else:
        held = [] if ALL in privileges else [name for name in held if name not in privileges]
    if held:
        account.grants[scope] = held
