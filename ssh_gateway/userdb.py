"""Login rules: the `--login` flags, and files in the format of Cowrie's userdb.txt."""

from pathlib import Path
from typing import NamedTuple

import regex

from shellgames.errors import OperatorError

MATCH_TIMEOUT_S = 0.01
_PATTERN = regex.compile(r"/(.+)/(i?)")

Matcher = str | regex.Pattern[str]
ANYTHING = regex.compile("")


class Rule(NamedTuple):
    user: Matcher
    password: Matcher
    accepts: bool = True

    def covers(self, user: str, password: str) -> bool:
        return _matches(self.user, user) and _matches(self.password, password)


def read_userdb(path: Path) -> list[Rule]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise OperatorError(f"cannot read {path}: {error.strerror}; check gateway.userdb") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    rules = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            rules.append(_parse(line, f"{path}, line {number}"))
    if not rules:
        raise OperatorError(f"{path} holds no rule; add a line such as root:x:secret")
    return rules


def _parse(line: str, where: str) -> Rule:
    fields = [field.strip() for field in line.split(":", 2)]
    if len(fields) < 3 or not fields[0]:
        raise OperatorError(f"{where}: {line!r} is not USER:x:PASSWORD; write it as root:x:secret")
    user, _, password = fields
    try:
        return Rule(_matcher(user), _matcher(password.removeprefix("!")), password[:1] != "!")
    except regex.error as error:
        raise OperatorError(f"{where}: bad regular expression ({error}); mend it") from None


def _matcher(text: str) -> Matcher:
    if match := _PATTERN.fullmatch(text):
        return regex.compile(match[1], regex.IGNORECASE if match[2] else 0)
    return ANYTHING if text == "*" else text


def _matches(matcher: Matcher, text: str) -> bool:
    if isinstance(matcher, str):
        return matcher == text
    try:
        return matcher.search(text, timeout=MATCH_TIMEOUT_S) is not None
    except TimeoutError:
        return False
