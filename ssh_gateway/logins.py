"""Who may log in, and which view of the host they get."""

import base64
import contextlib
import hashlib
import hmac
import json
from pathlib import Path
from typing import NamedTuple

from shellgames.shares import FairEviction
from ssh_gateway.records.disk import FailureReporter, append_to
from ssh_gateway.sessions.interface import Sessions
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.userdb import ANYTHING, Rule, read_userdb
from ssh_gateway.view import View

DEFAULT_USERS = ("root", "deploy")
REMEMBERED_FILE = "accepted-logins.v1"
REMEMBERED_LOGINS = 100_000
COUNTED_SOURCES = 100_000


class Login(NamedTuple):
    user: str
    password: str | None  # None after a login by key
    view: View
    is_by_bait: bool = False
    key: str = ""  # as sshd logs it: "ED25519 SHA256:..."


class LoginPolicy:
    def __init__(self, settings: GatewaySettings, data_dir: Path, sessions: Sessions) -> None:
        self._sessions = sessions
        logins = (login.partition(":") for login in settings.logins)
        self._rules = [Rule(user, password) for user, _, password in logins]
        self._rules += read_userdb(settings.userdb) if settings.userdb else []
        tries = settings.accept_after_tries
        self._guessing = Guessing(tries, data_dir / REMEMBERED_FILE) if tries else None
        if not (self._rules or tries):
            seed = hmac.digest(sessions.secret, b"default password", "sha256")
            password = base64.b32encode(seed)[:12].decode().lower()
            self._rules = [Rule(user, password) for user in DEFAULT_USERS]

    def become(self, other: "LoginPolicy") -> None:
        """Connections that have yet to log in get the new rules too."""
        self._rules, self._guessing = other._rules, other._guessing

    def example(self) -> tuple[str, str | None]:
        """Return a user, and a password of theirs if the rules name one."""
        for rule in self._rules:
            user = rule.user if isinstance(rule.user, str) else "root"
            password = "letmein" if rule.password is ANYTHING else rule.password
            if isinstance(password, str) and self._verdict(user, password):
                return user, password
        return "root", None

    async def by_password(self, own: View, user: str, password: str) -> Login | None:
        verdict = self._verdict(user, password)
        guessing = self._guessing if verdict is None else None
        if verdict or (guessing and guessing.knows(own, user, password)):
            return Login(user, password, own)
        if view := await self._sessions.planted_view(own, user, "password", password):
            return Login(user, password, view)
        if guessing and guessing.gives_in(own, user, password):
            return Login(user, password, own)
        return None

    async def by_key(self, own: View, user: str, key: str) -> Login | None:
        view = await self._sessions.planted_view(own, user, "key", key)
        return Login(user, None, view) if view else None

    def _verdict(self, user: str, password: str) -> bool | None:
        return next((rule.accepts for rule in self._rules if rule.covers(user, password)), None)


class Guessing:
    """Lets each source guess one password for each account, after a number of wrong ones.

    A guessed password works from anywhere, since botnets guess and log in from different places.
    """

    def __init__(self, tries: int, path: Path) -> None:
        self._tries, self._path = tries, path
        self._tried: dict[str, set[str]] = {}
        self._counted = FairEviction[str](COUNTED_SOURCES)
        self._remembered = FairEviction[str](2 * REMEMBERED_LOGINS)
        self._failures = FailureReporter(f"accepted logins in {path}")
        with contextlib.suppress(FileNotFoundError):
            digests = path.read_text(errors="replace").split()
            self._remember(None, *digests)
            if len(digests) > 2 * len(self._remembered):
                path.write_text("".join(f"{digest}\n" for digest in self._remembered))

    def knows(self, view: View, user: str, password: str) -> bool:
        return _digest("password", view.host, user, password) in self._remembered

    def gives_in(self, view: View, user: str, password: str) -> bool:
        guesser = _digest("guesser", view.host, user, view.source)
        if guesser in self._remembered or not password:
            return False
        guess = _digest("password", view.host, user, password)
        tried = self._tried.pop(guesser, set()) | {guess}
        self._counted.put(guesser, view.source, 1)
        if len(tried) < self._tries:
            self._tried[guesser] = tried
            for evicted in self._counted.evict():
                del self._tried[evicted]
            return False
        self._counted.remove(guesser)
        self._remember(view.source, guesser, guess)
        # The file names no sources, so after a restart a flood there would push others' out.
        if not self._remembered.holds_much(view.source):
            try:
                append_to(self._path, f"{guesser}\n{guess}\n".encode())
            except OSError as error:
                self._failures.report(error)
        return True

    def _remember(self, source: str | None, *digests: str) -> None:
        for digest in digests:
            self._remembered.put(digest, source, 1)
        self._remembered.evict()


def _digest(*parts: str) -> str:
    return hashlib.blake2s(json.dumps(parts).encode(), digest_size=12).hexdigest()
