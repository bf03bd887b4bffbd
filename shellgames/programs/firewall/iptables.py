"""iptables, ip6tables, and their -save and -restore."""

import re
import shlex
import time
from collections.abc import Sequence

from shellgames.events import MachineChanged
from shellgames.kernel.firewall import tables
from shellgames.kernel.firewall.rules import TARGETS, Rule, RuleError, parse_rule
from shellgames.kernel.firewall.tables import BUILT_IN, Chain, Table, empty_table, in_order
from shellgames.kernel.network import Traffic, interfaces
from shellgames.posix.errors import Unsupported
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.firewall.listing import Listing
from shellgames.programs.network.hosts import resolve
from shellgames.programs.registry import program
from shellgames.timeline.reading import text_of

WORDS = 256
_NO_SUCH = "No chain/target/match by that name."
_COMMANDS = {
    "append": "A",
    "check": "C",
    "delete": "D",
    "insert": "I",
    "replace": "R",
    "list": "L",
    "list-rules": "S",
    "flush": "F",
    "zero": "Z",
    "new": "N",
    "new-chain": "N",
    "policy": "P",
    "delete-chain": "X",
    "rename-chain": "E",
}
_FLAGS = {"numeric": "n", "verbose": "v", "exact": "x", "wait": "w", "line-numbers": "line-numbers"}
_NAT_ONLY = ("DNAT", "SNAT", "REDIRECT", "MASQUERADE")
_TEXT_OPTIONS = ("--comment", "--log-prefix", "--string")


class Refused(Exception):
    """Carries the message, and the status: 1 is a plain refusal, and 2 a usage error."""


def _names(suffix: str = "") -> list[str]:
    kinds = ("", "-nft", "-legacy")
    return [f"{family}{kind}{suffix}" for family in ("iptables", "ip6tables") for kind in kinds]


class Firewall:
    """A working copy of one family's tables."""

    def __init__(self, call: Call) -> None:
        self.call, self.ipv6 = call, call.program.startswith("ip6")
        self.name = re.sub("-nft|-legacy", "", call.program)
        self.family = self.name.partition("-")[0]
        package = call.memory.machine.packages.get("iptables")
        self.version = f"v{package.version.partition('-')[0] if package else '1.8.9'} (nf_tables)"
        self.tables = tables.load(call.memory.machine, ipv6=self.ipv6)
        self.changed = False

    def require_root(self) -> None:
        if self.call.files.credentials.uid:
            problem = "Permission denied (you must be root)"
            raise Refused(f"Could not fetch rule set generation id: {problem}", 4)

    def complain(self, refusal: Refused) -> int:
        message, status = refusal.args
        is_plain = status == 1 and not message.startswith("chain")
        name = f"{self.name}: " if is_plain else f"{self.name} {self.version}: "
        hint = f"Try `{self.name} -h' or '{self.name} --help' for more information.\n"
        name = "" if message.startswith("Bad argument") else name
        self.call.write_error(f"{name}{message}\n{hint * (status == 2)}")
        return int(status)

    def commit(self, change: str) -> None:
        try:
            tables.store(self.call.memory.machine, self.tables, ipv6=self.ipv6)
        except MemoryError:
            raise Refused("Memory allocation problem", 4) from None
        self.call.process.emit(MachineChanged("firewall", self.family, change))

    def table(self, name: str) -> Table:
        if name not in BUILT_IN:
            advice = f"Perhaps {self.family} or your kernel needs to be upgraded."
            raise Refused(f"table '{name}' does not exist\n{advice}", 3)
        return self.tables.get(name) or empty_table(name)

    def run(self, arguments: Sequence[str], table_name: str = "filter") -> list[str]:
        """Carry out one command, and return what it prints."""
        command, flags, table_name, targets, words = _split(arguments, table_name)
        self.require_root()
        table = self.table(table_name)
        name, detail = [*targets, "", ""][:2]
        if words and command not in "ACDIR":
            raise Refused(f"Bad argument `{words[0]}'", 2)
        if command in "LS":
            if name and name not in table:
                problem = "is incompatible, use 'nft' tool."
                raise Refused(f"chain `{name}' in table `{table_name}' {problem}", 1)
            return self._shown(table, name, int(detail or 0), flags, as_table=command == "L")
        if name and name not in table and command not in "NP":
            raise Refused(_NO_SUCH, 1)
        if command in "ACDIR":
            rule = self._rule(words, table_name, table, name, command)
            table[name] = table[name]._replace(rules=_edited(table[name], command, detail, rule))
        else:
            _change_chains(table, command, name, detail)
        self.tables[table_name], self.changed = table, self.changed or command != "C"
        return []

    def _shown(
        self, table: Table, name: str, only: int, flags: set[str], *, as_table: bool
    ) -> list[str]:
        if not as_table:
            lines = [*tables.specifications(table, name)]
            lines = lines[only : only + 1] if only else lines
            counted = (re.sub(r"( -j |$)", r" -c 0 0\1", line, count=1) for line in lines)
            return [*counted] if "v" in flags else lines
        users = {str(user.uid): user.name for user in self.call.memory.accounts.users()}
        ports = {number: service for service, number in reversed(self._services())}
        listing = Listing(flags, self.ipv6, {"port": ports, "user": users}, self._counted())
        names = [name] if name else [each for each, _ in in_order(table)]
        return [line for each in names for line in ("", *listing.lines(table, each, only))][1:]

    def _counted(self) -> dict[Rule, Traffic]:
        """The host's own rules have passed its traffic, until somebody changes the tables."""
        machine = self.call.memory.machine
        if self.ipv6 or tables.is_changed(machine) or "filter" not in self.tables:
            return {}
        local, outer = (each.sent for each in interfaces(machine))
        opened = Traffic(outer.packets // 900 * 71, outer.packets // 900)
        rules = self.tables["filter"]["OUTPUT"].rules[:-1]
        return dict(zip(rules, (local, outer, opened), strict=False))

    def _services(self) -> list[tuple[str, str]]:
        return re.findall(r"(?m)^([\w-]+)\s+(\d{1,5})/", text_of(self.call.files, "/etc/services"))

    def _resolve(self, kind: str, name: str) -> str | None:
        if kind == "user":
            return str(user.uid) if (user := self.call.memory.accounts.user(name)) else None
        return (
            dict(self._services()).get(name) if kind == "port" else resolve(self.call.process, name)
        )

    def _rule(
        self, words: Sequence[str], kind: str, table: Table, chain: str, command: str
    ) -> Rule:
        try:
            rule = parse_rule(words, ipv6=self.ipv6, resolve=self._resolve)
        except RuleError as error:
            raise Refused(str(error), 2) from None
        target = rule.target.name
        for option, chains in (("-i", ("OUTPUT", "POSTROUTING")), ("-o", ("INPUT", "PREROUTING"))):
            if rule.basics.get(option) and chain in chains:
                raise Refused(f"Can't use {option} with {chain}\n", 2)
        if target and target not in TARGETS and (target not in table or table[target].policy):
            raise Refused(f"Chain '{target}' does not exist", 2)
        if kind == "nat" and target == "DROP":
            problem = "is not intended for filtering, the use of DROP is therefore inhibited."
            raise Refused(f'\nThe "nat" table {problem}\n\n', 2)
        if target in _NAT_ONLY and kind != "nat" and command in "AI":
            action = "APPEND" if command == "A" else "INSERT"
            raise Refused(f" RULE_{action} failed (Invalid argument): rule in chain {chain}", 4)
        return rule


def _split(arguments: Sequence[str], table: str) -> tuple[str, set[str], str, list[str], list[str]]:
    """Return the command's letter, the flags, the table, the command's operands and the rule."""
    pending, command, flags = [*reversed(arguments[:WORDS])], "", set[str]()
    targets, words = list[str](), list[str]()
    while pending:
        word = pending.pop()
        long = word[2:] if word.startswith("--") else ""
        letters = re.fullmatch(r"-([nvxw46]*)([ACDEFILNPRSXZ]?)([nvxw46]*)", word)
        if word in _TEXT_OPTIONS and pending:
            words += [word, pending.pop()]
        elif word in ("-t", "--table") and pending:
            table = pending.pop()
        elif long in _FLAGS or (long.startswith("line") and "line-numbers".startswith(long)):
            flags.add(_FLAGS.get(long, "line-numbers"))
        elif long in _COMMANDS or (letters and word != "-"):
            flags.update(letters[1] + letters[3] if letters else "")
            if new := letters[2] if letters else _COMMANDS[long]:
                if command:
                    raise Refused(f"Cannot use -{new} with -{command}", 2)
                command, targets = new, _operands(pending, new)
        else:
            words.append(word)
        if word in ("-w", "--wait") and pending and pending[-1].isdecimal():
            pending.pop()
    if not command:
        raise Refused(
            f"Bad argument `{words[0]}'"
            if words and words[0][:1] != "-"
            else "no command specified",
            2,
        )
    return command, flags, table, targets, words


def _operands(pending: list[str], command: str) -> list[str]:
    def is_next(pattern: str) -> bool:
        return bool(pending and re.fullmatch(pattern, pending[-1], re.ASCII | re.DOTALL))

    operands = [pending.pop()] if is_next("[^-!].*") else []
    if not operands and command not in "LSFXZ":
        raise Refused(f'option "-{command}" requires an argument', 2)
    if operands and is_next("[^-].*" if command in "PE" else r"\d{1,9}") and command in "PEDIRLSZ":
        operands.append(pending.pop())
    return operands


def _edited(chain: Chain, command: str, number: str, rule: Rule) -> tuple[Rule, ...]:
    rules, index = [*chain.rules], int(number or 1) - 1
    if number and not 0 <= index < len(rules) + (command == "I"):
        noun = {"I": "insertion", "D": "deletion", "R": "replacement"}[command]
        raise Refused(f"Index of {noun} too big.", 1)
    if command in "CD" and not number:
        if rule not in rules:
            raise Refused("Bad rule (does a matching rule exist in that chain?).", 1)
        index = rules.index(rule)
    if command == "A":
        rules.append(rule)
    elif command != "C":
        rules[index : index + (command != "I")] = [rule] * (command != "D")
    return tuple(rules)


def _change_chains(table: Table, command: str, name: str, detail: str) -> None:
    if command == "P":
        if name not in table or not table[name].policy:
            raise Refused("Bad built-in chain name.", 1)
        if detail not in ("ACCEPT", "DROP"):
            raise Refused("Bad policy name. Run `dmesg' for more information.", 1)
        table[name] = table[name]._replace(policy=detail)
    elif command in "NE":
        new = detail if command == "E" else name
        if new in table or new in TARGETS:
            raise Refused("Chain already exists.", 1)
        if not re.fullmatch(r"[\w.:+@-]{1,28}", new, re.ASCII) or table.get(name, Chain()).policy:
            raise Refused(f"Invalid chain name `{new}'", 2)
        table[new] = table.pop(name, Chain())
        for key, chain in table.items():
            target = chain.rules[0].target._replace(name=new, tests=()) if chain.rules else None
            rules = (
                r._replace(target=target) if target and r.target.name == name else r
                for r in chain.rules
            )
            table[key] = chain._replace(rules=tuple(rules))
    elif command == "F":
        table.update(
            {key: Chain(chain.policy) for key, chain in table.items() if name in ("", key)}
        )
    elif command == "X":
        used = {rule.target.name for chain in table.values() for rule in chain.rules}
        for key in [name] if name else [key for key, chain in table.items() if not chain.policy]:
            if key in used or table[key] != Chain():
                raise Refused(f" CHAIN_DEL failed (Device or resource busy): chain {key}", 4)
            del table[key]


def _hand_over_help(call: Call) -> None:
    if call.arguments[:1] in (["-h"], ["--help"]) or call.arguments[-1:] in (["-h"], ["--help"]):
        raise Unsupported("no command specified")


@program(*_names(), failure_status=2, hint="")
async def iptables(call: Call) -> int:
    _hand_over_help(call)
    firewall = Firewall(call)
    try:
        asks_version = call.arguments[:1] in (["-V"], ["--version"])
        lines = (
            [f"{firewall.name} {firewall.version}"]
            if asks_version
            else firewall.run(call.arguments)
        )
        if firewall.changed:
            firewall.commit(shlex.join(call.arguments))
    except Refused as refusal:
        return firewall.complain(refusal)
    await call.print(*lines)
    return 0


@program(*_names("-save"), options="t|table= f|file= c|counters", lacks="h V M=", hint="")
async def iptables_save(call: Call) -> int:
    firewall, now, lines = Firewall(call), time.asctime(time.gmtime()), []
    try:
        firewall.require_root()
        for name in call.options.all("t") or [name for name in BUILT_IN if name in firewall.tables]:
            table = firewall.table(name)
            counts = "[0:0] " * ("c" in call.options)
            lines += [f"# Generated by {firewall.name} {firewall.version} on {now}", f"*{name}"]
            lines += (f":{key} {chain.policy or '-'} [0:0]" for key, chain in in_order(table))
            lines += (counts + line for line in tables.specifications(table) if line[1] == "A")
            lines += ["COMMIT", f"# Completed on {now}"]
    except Refused as refusal:
        return firewall.complain(refusal)
    if path := call.options.get("f"):
        call.files.write(path, "".join(f"{line}\n" for line in lines).encode(errors="replace"))
    else:
        await call.print(*lines)
    return 0


@program(
    *_names("-restore"),
    options="n|noflush t|test c|counters v|verbose w|wait=?",
    lacks="h V M= T=",
    hint="",
)
async def iptables_restore(call: Call) -> int:
    firewall = Firewall(call)
    try:
        text = decode((await call.read_file(call.inputs()[0]))[: 4 * tables.CHARACTERS])
    except OSError as error:
        call.write_error(f"Can't open {call.operands[0]}: {error.strerror}\n")
        return 1
    lines, table = text.splitlines(), ""
    try:
        firewall.require_root()
        for number, line in enumerate(lines, start=1):
            await call.checkpoint()
            try:
                table = _restore_line(firewall, table, re.sub(r"^\[\d+:\d+\]", "", line).strip())
            except Refused as refusal:
                message, status = refusal.args
                failed = f"line {number} failed{': ' * bool(message)}{message}"
                raise Refused(
                    failed if status == 1 else f"{message}\nError occurred at line: {number}",
                    status,
                ) from None
        if table:
            raise Refused(f"COMMIT expected at line {len(lines) + 1}", 1)
        if "t" not in call.options:
            firewall.commit(text[:4096])
    except Refused as refusal:
        return firewall.complain(refusal)
    return 0


def _restore_line(firewall: Firewall, table: str, line: str) -> str:
    """Return the table that the next line belongs to."""
    if not line or line.startswith("#"):
        return table
    if line.startswith("*"):
        kept = firewall.table(table := line[1:])
        firewall.tables[table] = kept if "n" in firewall.call.options else empty_table(table)
        return table
    try:
        words = shlex.split(line[:2048])
    except ValueError:
        words = []
    if not table or not words or (line.startswith(":") and len(words) < 2):
        raise Refused("", 1)
    if line.startswith(":"):
        name = words[0][1:]
        known = ["-F", name] if name in firewall.tables[table] else ["-N", name]
        words = known if words[1] == "-" else ["-P", name, words[1]]
    if line != "COMMIT":
        firewall.run(words, table)
    return "" if line == "COMMIT" else table
