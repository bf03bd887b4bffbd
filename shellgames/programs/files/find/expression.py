"""Reading find's expression: first its words, then how the operators join them."""

import functools
import re

from shellgames.posix.dates import local_zone, parse_date
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.patterns import Syntax
from shellgames.posix.quoting import curly
from shellgames.programs.files.find import actions
from shellgames.programs.files.find.criteria import TESTS_WITH_ARGUMENT, plain_test
from shellgames.programs.files.find.state import Action, Search, Test
from shellgames.programs.files.walking import Entry

_OPERATORS = {"-o": "-o", "-or": "-o", "-a": "-a", "-and": "-a", "!": "!", "-not": "!"}
_OPERATORS |= {dash + each: each for each in "(),!" for dash in ("", "-")}
_BINARY = (",", "-o", "-a")  # from the loosest to the tightest
_GLOBAL_OPTIONS = {"-maxdepth", "-mindepth", "-depth", "-d", "-xdev", "-mount", "-noleaf"}
_GLOBAL_OPTIONS |= {"-ignore_readdir_race", "-noignore_readdir_race"}
_POSITIONAL_OPTIONS = {"-daystart", "-follow", "-regextype", "-warn", "-nowarn"}
_SYNTAXES = {
    "findutils-default": Syntax.EMACS,
    "ed": Syntax.BASIC,
    "emacs": Syntax.EMACS,
    "gnu-awk": Syntax.EXTENDED,
    "grep": Syntax.BASIC,
    "posix-awk": Syntax.EXTENDED,
    "awk": Syntax.EXTENDED,
    "posix-basic": Syntax.BASIC,
    "posix-egrep": Syntax.EXTENDED,
    "egrep": Syntax.EXTENDED,
    "posix-extended": Syntax.EXTENDED,
    "posix-minimal-basic": Syntax.BASIC,
    "sed": Syntax.BASIC,
}


def starts_expression(word: str) -> bool:
    return (word.startswith("-") and word != "-") or word in ("(", "!")


async def parse(search: Search, words: list[str]) -> Action:
    reader = _Reader(search, words)
    tokens = await reader.read()
    if {"-delete", "-prune"} <= set(reader.seen) and not {"-depth", "-d"} & set(reader.seen):
        raise Failure(
            "The -delete action automatically turns on -depth, but -prune does nothing when "
            "-depth is in effect.  If you want to carry on anyway, just explicitly use the "
            "-depth option."
        )
    parts = [_Tree(tokens, implicit_print=not reader.has_effects).whole()] if tokens else []
    if not reader.has_effects:
        parts.append(await actions.printer(search, "-print", []))
    return _join("-a", parts)


class _Reader:
    """Turns words into operators and primaries, and applies the options among them."""

    def __init__(self, search: Search, words: list[str]) -> None:
        self.search = search
        self.pending = words[::-1]
        self.seen: list[str] = []
        self.has_effects = False
        self._first_test: str | None = None

    async def read(self) -> list[str | Action]:
        tokens: list[str | Action] = []
        while self.pending:
            word = self.pending.pop()
            if word in _GLOBAL_OPTIONS or word in _POSITIONAL_OPTIONS:
                self._set_option(word)
                tokens.append(self._lift(lambda entry: True))
            else:
                self._first_test = self._first_test or word
                tokens.append(word if word in _OPERATORS else await self._primary(word))
            self.seen.append(word)
            await self.search.call.checkpoint()
        return tokens

    def _take(self, name: str, count: int = 1) -> list[str]:
        if not self.pending and count:
            newer = re.fullmatch("-newer..", name)
            missing = f"missing argument to `{name}'"
            raise Failure(f"The {curly(name)} test needs an argument" if newer else missing)
        if len(self.pending) < count:
            raise Failure(f"invalid argument `{self.pending[-1]}' to `{name}'")
        return [self.pending.pop() for _ in range(count)]

    def _lift(self, test: Test) -> Action:
        checkpoint = self.search.call.checkpoint

        async def run(entry: Entry) -> bool:
            await checkpoint()
            return bool(test(entry))

        return run

    async def _primary(self, name: str) -> Action:
        search = self.search
        if name in TESTS_WITH_ARGUMENT:
            return self._lift(TESTS_WITH_ARGUMENT[name](search, name, self._take(name)[0]))
        if test := plain_test(search, name):
            return self._lift(test)
        if name in ("-prune", "-quit"):
            return actions.prune if name == "-prune" else actions.stop
        self.has_effects = True
        if name in actions.PRINTERS:
            return await actions.printer(search, name, self._take(name, actions.PRINTERS[name]))
        if name in actions.RUNNERS:
            return actions.Runner(search, name, self.pending)
        if name == "-delete":
            search.contents_first = True
            return functools.partial(actions.delete, search)
        raise self._refusal(name)

    def _refusal(self, word: str) -> Exception:
        if word in ("-help", "--help", "-version", "--version", "-files0-from"):
            return Unsupported(f"unknown predicate `{word}'")
        if re.fullmatch("-newer..", word):
            return Failure(f"invalid predicate `{word}'")
        if starts_expression(word):
            return Failure(f"unknown predicate `{word}'")
        call, message = self.search.call, f"paths must precede expression: `{word}'"
        if call.files.probe(word):
            message += (
                f"\n{call.name}: possible unquoted pattern after predicate `{self.seen[-1]}'?"
            )
        return Failure(message)

    def _set_option(self, name: str) -> None:
        search = self.search
        if name in _GLOBAL_OPTIONS and self._first_test:
            search.warn(
                f"you have specified the global option {name} after the argument "
                f"{self._first_test}, but global options are not positional, i.e., {name} affects "
                "tests specified before it as well as those specified after it.  Please specify "
                "global options before other arguments."
            )
        if name == "-d":
            search.warn(
                "the -d option is deprecated; please use -depth instead, because the latter is a "
                "POSIX-compliant feature."
            )
        search.contents_first |= name in ("-d", "-depth")
        search.one_device |= name in ("-xdev", "-mount")
        search.warns = {"-warn": True, "-nowarn": False}.get(name, search.warns)
        if name == "-maxdepth":
            search.max_depth = self._depth(name)
        elif name == "-mindepth":
            search.min_depth = self._depth(name)
        elif name == "-follow":
            search.follow = "L"
        elif name == "-daystart":
            midnight = parse_date("tomorrow 0:00", search.now, local_zone(search.call.environ))
            search.day_end = midnight or search.day_end
        elif name == "-regextype":
            (kind,) = self._take(name)
            if kind not in _SYNTAXES:
                valid = f"valid types are {', '.join(map(curly, _SYNTAXES))}."
                raise Failure(f"Unknown regular expression type {curly(kind)}; {valid}")
            search.syntax = _SYNTAXES[kind]

    def _depth(self, name: str) -> int:
        (text,) = self._take(name)
        if not re.fullmatch("[0-9]{1,18}", text):
            expected = f"Expected a positive decimal integer argument to {name}"
            raise Failure(f"{expected}, but got {curly(text)}")
        return int(text)


class _Tree:
    def __init__(self, tokens: list[str | Action], *, implicit_print: bool) -> None:
        self._tokens = tokens[::-1]
        self._last = ""  # the operator that still waits for its operand
        # The real find wraps the expression in parentheses to add -print, and its messages show it.
        self._wrapped = implicit_print

    def whole(self) -> Action:
        tree = self._joined(0)
        if self._tokens:
            raise Failure("you have too many ')'")
        return tree

    def _next(self) -> str | None:
        """Return the operator that is next, "" for a primary, and None at the end."""
        if not self._tokens:
            return None
        return _OPERATORS[self._tokens[-1]] if isinstance(self._tokens[-1], str) else ""

    def _joined(self, level: int) -> Action:
        if level == len(_BINARY):
            return self._operand()
        operator, parts = _BINARY[level], [self._joined(level + 1)]
        while self._next() == operator or (operator == "-a" and self._next() in ("", "(", "!")):
            if self._next() == operator:
                self._last = str(self._tokens.pop())
            parts.append(self._joined(level + 1))
        return _join(operator, parts)

    def _operand(self) -> Action:
        kind = self._next()
        if kind is None or kind == ")":
            raise Failure(self._what_is_missing(at_end=kind is None))
        token = self._tokens.pop()
        if not isinstance(token, str):
            return token
        if kind in _BINARY:
            fault = f"you have used a binary operator '{token}' with nothing before it."
            raise Failure(f"invalid expression; {fault}")
        self._last = token
        if kind == "!":
            return _negate(self._operand())
        inner = self._joined(0)
        if not self._tokens:
            fault = "I was expecting to find a ')' somewhere but did not see one."
            raise Failure(f"invalid expression; {fault}")
        self._tokens.pop()
        return inner

    def _what_is_missing(self, *, at_end: bool) -> str:
        if self._last == "(" and at_end:
            return (
                "invalid expression; expected to find a ')' but didn't see one. "
                "Perhaps you need an extra predicate after '('"
            )
        if self._last == "(":
            return "invalid expression; empty parentheses are not allowed."
        if not at_end:
            return f"expected an expression between '{self._last}' and ')'"
        return (
            f"expected an expression after '{self._last}'"
            if self._wrapped
            else "invalid expression"
        )


def _negate(inner: Action) -> Action:
    async def run(entry: Entry) -> bool:
        return not await inner(entry)

    return run


def _join(operator: str, parts: list[Action]) -> Action:
    decisive = {"-a": False, "-o": True}.get(operator)

    async def run(entry: Entry) -> bool:
        for part in parts:
            if (result := await part(entry)) is decisive:
                break
        return result

    return run if len(parts) > 1 else parts[0]
