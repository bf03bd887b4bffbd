"""`--transform`, which renames members with expressions like sed's `s`."""

import re
from typing import NamedTuple

from shellgames.memory.lookup import PATH_BYTES
from shellgames.posix.errors import Killed, UsageError
from shellgames.posix.patterns import Pattern, PatternError, Syntax, compile_pattern
from shellgames.programs.languages.sed.escapes import parse_replacement
from shellgames.programs.languages.sed.replacing import expand_replacement

MOST_TRANSFORMS = 32
NAME, SYMBOLIC_LINK, HARD_LINK = "RSH"  # the flags that exempt each
_PART = r"((?:\\.|(?!\1)[^\\])*+)\1"
_EXPRESSION = re.compile(rf"s(.){_PART}{_PART}([gixrRsShH]*+)([0-9]{{0,4}})g?(?:;|\Z)", re.DOTALL)


class Transform(NamedTuple):
    pattern: Pattern
    replacement: list[str | int | tuple[str]]
    flags: str
    occurrence: int

    def apply(self, name: str) -> str:
        result, done = "", 0
        for count, found in enumerate(self.pattern.matches(name), 1):
            if count >= self.occurrence:
                result += name[done : found.start()] + expand_replacement(self.replacement, found)
                done = found.end()
                if len(result) > PATH_BYTES:
                    raise Killed
                if "g" not in self.flags:
                    break
        return result + name[done:]


def parse_transforms(texts: list[str]) -> list[Transform]:
    transforms: list[Transform] = []
    for text in texts:
        usual = ""
        while text:
            if scope := re.match("flags=([rRsShH]*)(;|$)", text):
                usual = "".join(each for each in "RSH" if each.lower() not in scope[1])
                text = text[scope.end() :]
                continue
            if not (match := _EXPRESSION.match(text)) or len(transforms) == MOST_TRANSFORMS:
                raise UsageError("Invalid transform expression")
            source, new = (each.replace(f"\\{match[1]}", match[1]) for each in match.group(2, 3))
            flags = match[4] + "".join(each for each in usual if each.lower() not in match[4])
            text = text[match.end() :]
            syntax = Syntax.EXTENDED if "x" in flags else Syntax.BASIC
            try:
                pattern = compile_pattern(source, syntax, ignore_case="i" in flags)
            except PatternError as error:
                raise UsageError(f"Invalid transform expression: {error}") from None
            transforms.append(Transform(pattern, parse_replacement(new), flags, int(match[5] or 1)))
    return transforms


def transformed(transforms: list[Transform], name: str, role: str = NAME) -> str:
    for transform in transforms:
        name = name if role in transform.flags or not name else transform.apply(name)
    return name
