"""As much of nginx's configuration as decides which file answers a request."""

import contextlib
import re
from dataclasses import dataclass, field

import regex

CHARACTERS = 128 << 10
_DEPTH = 8
_TOKEN = re.compile(r"""#.*|"[^"]*"|'[^']*'|[{};]|[^\s{};]+""")


@dataclass
class Block:
    words: list[str] = field(default_factory=list)  # such as ["location", "/"]
    above: "Block | None" = None
    directives: dict[str, list[str]] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)

    def inherited(self, name: str, *usual: str) -> list[str]:
        own = self.directives.get(name)
        return own or (self.above.inherited(name, *usual) if self.above else [*usual])

    def server_for(self, host: str) -> "Block":
        servers = [each for each in self.blocks if each.words == ["server"]]
        named = (each for each in servers if host in each.directives.get("server_name", ()))
        usual = (each for each in servers if "default_server" in each.directives.get("listen", ()))
        return [*named, *usual, *servers, self][0]

    def location_for(self, path: str) -> "Block":
        """An exact match wins, then the first pattern, and then the longest prefix."""
        locations = [each for each in self.blocks if each.words[:1] == ["location"]][:64]
        exact = (each for each in locations if each.words[1:] == ["=", path])
        patterns = (each for each in locations if _matches(each.words, path))
        prefixes = [
            each for each in locations if path.startswith(each.words[-1]) and "=" not in each.words
        ]
        prefixes.sort(key=lambda each: -len(each.words[-1]))
        return [*exact, *patterns, *prefixes, self][0]


def _matches(words: list[str], path: str) -> bool:
    if len(words) != 3 or not words[1].startswith("~") or "{" in words[2] or len(words[2]) > 256:
        return False
    with contextlib.suppress(regex.error, TimeoutError):
        return bool(regex.search(words[2], path, regex.I * (words[1] == "~*"), timeout=0.005))
    return False


def parse(text: str) -> Block:
    """Read nginx.conf and the files that it includes, joined, as the inside of one `http` block."""
    stack, words = [Block()], list[str]()
    for token in _TOKEN.findall(text[:CHARACTERS]):
        block = stack[-1]
        if token == "{":
            if words != ["http"] and len(stack) < _DEPTH:
                block.blocks.append(Block(words, block))
                stack.append(block.blocks[-1])
        elif token == "}":
            stack[1:] = stack[1:-1]
        elif token == ";":
            block.directives.setdefault("".join(words[:1]), []).extend(words[1:16])
        else:
            words += [token.strip("'\"")] * (token[0] != "#")
            continue
        words = []
    return stack[0]
