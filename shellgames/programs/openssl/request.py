"""One openssl command: its options, its input and output, and how it fails."""

import os
import random

from shellgames.posix.text import encode
from shellgames.programs.accounts.asking import ask
from shellgames.programs.call import Call
from shellgames.timeline.reading import text_of

PEM_BYTES = 1 << 16
_REPLACE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_VALUED = {
    *("in", "out", "inform", "outform", "k", "K", "iv", "S", "pass", "passin", "passout", "md"),
    *("iter", "hmac", "salt", "subj", "days", "key", "keyout", "newkey", "addext", "config"),
    *("checkend", "ext", "nameopt", "name", "algorithm", "pkeyopt", "signkey", "CA", "CAkey"),
    *("CAfile", "connect", "servername", "set_serial", "extfile", "extensions", "kfile"),
}


class Refusal(Exception):
    """Its arguments are the lines that openssl prints before it fails."""


def library_error(code: str, text: str) -> str:
    """Word an entry of the error queue, which starts with the thread's id."""
    return f"40{random.getrandbits(32):08X}7F0000:error:{code}:{text}"


def file_error(path: str, error: OSError, mode: str) -> list[str]:
    place = f"../crypto/bio/bss_file.c:67:calling fopen({path}, {mode}b)"
    purpose = "reading" if mode == "r" else "writing"
    return [
        f'Can\'t open "{path}" for {purpose}, {error.strerror}',
        library_error(
            f"8000{error.errno or 0:04X}", f"system library:BIO_new_file:{error.strerror}:{place}"
        ),
    ]


class Request:
    def __init__(self, call: Call) -> None:
        self.call, (self.verb, *words) = call, call.arguments
        self.given: list[tuple[str, str]] = []  # in order, which some commands print in
        self.operands: list[str] = []
        pending = words[::-1]
        while pending:
            word = pending.pop()
            name = word.lstrip("-")
            if not (name and word.startswith("-")):
                self.operands.append(word)
            elif name in _VALUED and (self.verb == "passwd" or name != "salt"):
                if not pending:
                    raise self.misuse(f"Option {word} needs a value")
                self.given.append((name, pending.pop()))
            else:
                self.given.append((name, ""))
        self.options = dict(self.given)

    def __contains__(self, name: str) -> bool:
        return name in self.options

    def misuse(self, *problems: str) -> Refusal:
        return Refusal(*(f"{self.verb}: {each}" for each in (*problems, "Use -help for summary.")))

    def number(self, text: str, most: int) -> int:
        if not (text.isascii() and text.isdecimal() and len(text) < 12 and int(text) <= most):
            raise self.misuse(f'Can\'t parse "{text}" as a number')
        return int(text)

    async def read(self, option: str = "in") -> bytes:
        path = self.options.get(option, "-")
        try:
            return await self.call.read_file(path, invent=False)
        except OSError as error:
            raise Refusal(*file_error(path, error, "r")) from None

    async def read_object(self, what: str, path: str) -> bytes:
        try:
            return (await self.call.read_file(path, invent=False))[:PEM_BYTES]
        except OSError as error:
            place = f"../providers/implementations/storemgmt/file_store.c:268:calling stat({path})"
            raise Refusal(
                f"Could not open file or uri for loading {what} from {path}",
                library_error("80000002", f"system library:file_open:{error.strerror}:{place}"),
                *["Unable to load certificate"] * (what == "certificate"),
            ) from None

    async def write(self, content: bytes | str, option: str = "out", mode: int = 0o666) -> None:
        content = encode(content) if isinstance(content, str) else content
        if (path := self.options.get(option, "-")) == "-":
            await self.call.write(content)
            return
        try:
            stream = await self.call.process.open(path, _REPLACE, mode)
        except OSError as error:
            raise Refusal(*file_error(path, error, "w")) from None
        try:
            await stream.write(content)
        finally:
            stream.release()

    async def password(self, option: str, prompt: str, *, twice: bool = False) -> bytes:
        kind, _, place = self.options.get(option, "").partition(":")
        if kind == "stdin":
            return (await self.call.stdin.readline()).removesuffix(b"\n")
        if kind:
            first_line = text_of(self.call.files, place).partition("\n")[0]
            return encode(
                {"env": self.call.environ.get(place, ""), "file": first_line}.get(kind, place)
            )
        answers = {
            await ask(self.call, each + prompt, hidden=True)
            for each in ("", "Verifying - ")[: 1 + twice]
        }
        if len(answers) > 1 or (answer := answers.pop()) is None:
            raise Refusal(*["Verify failure"] * bool(answers), "bad password read")
        return encode(answer)
