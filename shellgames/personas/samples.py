"""Invented rows for the shipped databases.

A business is played day by day from the host's installation, so an earlier moment's rows are the
first of a later moment's, and backups agree with the live data. Nothing here could reach a real
person: mail domains are those reserved for examples, and telephone numbers those for fiction.
"""

import json
import random
import string
import time
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeAlias

from shellgames.databases.sql.catalog import Row
from shellgames.memory.decoy import DAY_S

Tables: TypeAlias = dict[str, list[Row]]
MOST_DAYS = 1500  # over which rows are spread, however old the host grows
MOST_CUSTOMERS = 900
_MAIL_DOMAINS = ("example.com", "example.net", "example.org")
_BCRYPT = "./" + string.ascii_letters + string.digits


@cache
def _words() -> dict[str, list[str]]:
    lists = tomllib.loads((Path(__file__).parent / "data" / "samples.toml").read_text())
    return {name: [each.strip() for each in text.split(",")] for name, text in lists.items()}


def _stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))


def _moments(dice: random.Random, start: float, until: float, a_day: float) -> Iterator[float]:
    """Yield times at which something happens, which thin out once the host is very old."""
    moment = start
    while True:
        slowing = max(1, (moment - start) / DAY_S / MOST_DAYS) ** 2
        moment += dice.expovariate(a_day / slowing) * DAY_S
        if moment > until:
            return
        yield moment


def _password_hash(dice: random.Random) -> str:
    salt, digest = ("".join(dice.choices(_BCRYPT, k=size)) for size in (21, 30))
    return f"$2y$10${salt}{dice.choice('.Oeu')}{digest}{dice.choice('.CGKOSWaeimquy26')}"


def _customer(dice: random.Random, number: int, moment: float, taken: set[str]) -> Row:
    first, last = dice.choice(_words()["first"]), dice.choice(_words()["last"])
    name = dice.choice((f"{first}.{last}", f"{first[0]}{last}", f"{first}{last[0]}{number % 97}"))
    email = f"{name}{number if name in taken else ''}@{dice.choice(_MAIL_DOMAINS)}".lower()
    taken.add(name)
    phone = f"+44 7700 900{dice.randrange(1000):03}" if dice.random() < 0.7 else None
    details = (first, last, phone, dice.choice(_words()["towns"]), int(dice.random() < 0.4))
    return number, email, _password_hash(dice), *details, _stamp(moment)


def shop(seed: bytes, start: float, until: float) -> Tables:
    dice, words, rows = random.Random(seed), _words(), defaultdict[str, list[Row]](list)
    names = [f"{kind} {thing}" for kind in words["kinds"] for thing in words["things"]]
    prefix, prices = "".join(dice.choices(string.ascii_uppercase, k=2)), []
    for number, name in enumerate(dice.sample(names, dice.randint(48, 80)), start=1):
        prices.append(dice.randint(4, 120) + dice.choice((0, 0.5, 0.95, 0.99)))
        stock = max(0, dice.randint(-15, 140))
        rows["products"].append(
            (number, f"{prefix}-{1000 + number * 7}", name, prices[-1], stock, 1)
        )
    for number, name in enumerate(("admin", *dice.sample(words["first"], 2)), start=1):
        role = "owner" if number == 1 else "staff"
        rows["admins"].append((number, name.lower(), _password_hash(dice), role, _stamp(start)))
    customers, taken = rows["customers"], set[str]()
    for moment in sorted(
        start - dice.uniform(0, 700 * DAY_S) for _ in range(dice.randint(210, 290))
    ):
        customers.append(_customer(dice, len(customers) + 1, moment, taken))
    for number, moment in enumerate(_moments(dice, start, until, 0.9), start=1):
        customer, total = dice.randint(1, len(customers)), 0.0
        if dice.random() < 0.35 and len(customers) < MOST_CUSTOMERS:
            customers.append(_customer(dice, customer := len(customers) + 1, moment - 240, taken))
        for product in dice.sample(range(len(prices)), dice.choice((1, 1, 1, 2, 2, 3))):
            quantity, items = dice.choice((1, 1, 1, 2, 3)), rows["order_items"]
            items.append((len(items) + 1, number, product + 1, quantity, prices[product]))
            total += quantity * prices[product]
        status = dice.choices(("shipped", "cancelled", "refunded"), (94, 4, 2))[0]
        reference = f"pay_{dice.getrandbits(56):014x}"
        status = "paid" if until - moment < 2 * DAY_S else status
        rows["orders"].append(
            (number, customer, status, round(total, 2), reference, _stamp(moment))
        )
    return rows


def billing(seed: bytes, start: float, until: float) -> Tables:
    dice, words, rows = random.Random(seed), _words(), defaultdict[str, list[Row]](list)
    plans = {"starter": 29.0, "team": 119.0, "business": 349.0}
    names = [f"{a}{b}" for a in words["company_starts"] for b in words["company_ends"]]
    for number, name in enumerate(dice.sample(names, dice.randint(110, 170)), start=1):
        company, email = (
            f"{name} {dice.choice(words['company_forms'])}",
            f"ap@{name.lower()}.example",
        )
        joined = _stamp(start - dice.uniform(0, 600 * DAY_S))
        rows["accounts"].append((number, company, email, dice.choice([*plans]), 1, joined))
    for number, moment in enumerate(_moments(dice, start, until, 0.8), start=1):
        account, delay = dice.choice(rows["accounts"]), dice.uniform(1, 28) * DAY_S
        amount, is_paid = plans[str(account[3])] * dice.choice((1, 3, 12)), moment + delay < until
        details = (amount, "EUR", "paid" if is_paid else "open", _stamp(moment))
        rows["invoices"].append(
            (number, account[0], f"INV-{_stamp(moment)[:4]}-{number:05}", *details)
        )
        payment = (dice.choice(("card", "sepa", "transfer")), f"ch_{dice.getrandbits(56):014x}")
        if is_paid:
            rows["payments"].append((number, number, amount, *payment, _stamp(moment + delay)))
        if dice.random() < 0.15:
            entry = ("billing_app", dice.choice(("reminder.sent", "invoice.resent")), number)
            rows["audit_log"].append((len(rows["audit_log"]) + 1, *entry, _stamp(moment)))
    return rows


def jobs(tables: Tables) -> list[list[str]]:
    """Return Redis commands that queue work for the open invoices of `billing`."""
    commands = [["set", "invoice:last_number", str(len(tables["invoices"]))]]
    for number, account, name, amount, _, status, _ in tables["invoices"]:
        if status == "open":
            job = json.dumps({"job": "remind", "invoice": name, "amount": amount})
            _, company, _, plan, *_ = tables["accounts"][int(str(account)) - 1]
            commands += [
                ["rpush", "queue:reminders", job],
                ["zadd", "schedule:dunning", str(number), str(name)],
                ["hset", f"account:{account!s}", "name", str(company), "plan", str(plan)],
            ]
    return commands


SAMPLES: dict[str, Callable[[bytes, float, float], Tables]] = {"shop": shop, "billing": billing}
