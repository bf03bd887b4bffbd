"""The keys of one Redis server, as the view stores them."""

import json
import time
from typing import Any

from shellgames.databases.redis.protocol import Refusal
from shellgames.memory.databases import Stored

DATA_BYTES = 512 << 10  # every command reads all of it
DATABASES = 16
_EMPTY: dict[str, Any] = {"string": str, "list": list, "hash": dict, "set": dict, "zset": dict}


class Keyspace:
    """A key is a list: its type, its value, and when it expires or None. A set is a dict."""

    def __init__(self, stored: Stored, number: int = 0) -> None:
        self.now = time.time()
        self.settings: dict[str, str] = json.loads(stored.fields or "{}")  # from CONFIG SET
        self.databases: list[dict[str, list[Any]]] = [
            {name: key for name, key in keys.items() if (key[2] or self.now) >= self.now}
            for keys in json.loads(stored.content or json.dumps([{}] * DATABASES))
        ]
        self.keys = self.databases[number]

    def value(self, name: str, kind: str) -> Any:
        """Return a key's value for changing. A missing key is made, and goes if it stays empty."""
        key = self.keys.get(name)
        if key and key[0] != kind:
            raise Refusal("WRONGTYPE Operation against a key holding the wrong kind of value")
        if kind == "string":
            return key[1] if key else None
        return self.keys.setdefault(name, [kind, _EMPTY[kind](), None])[1]

    def put(self, name: str, text: str, *, keeps_expiry: bool = False) -> None:
        expires = self.keys[name][2] if keeps_expiry and name in self.keys else None
        self.keys[name] = ["string", text, expires]

    def stored(self) -> Stored:
        databases = [
            {name: key for name, key in keys.items() if key[1] or key[0] == "string"}
            for keys in self.databases
        ]
        state = Stored(json.dumps(self.settings), json.dumps(databases).encode())
        if len(state.fields) + len(state.content) > DATA_BYTES:
            raise Refusal("OOM command not allowed when used memory > 'maxmemory'.")
        return state
