"""Asking for passwords and other answers, and checking a password."""

import asyncio

from shellgames.events import ProgramInput
from shellgames.kernel.terminal import Terminal
from shellgames.memory.passwords import verify_password
from shellgames.memory.planted import bait_password_of
from shellgames.posix.text import decode
from shellgames.programs.accounts.database import Database
from shellgames.programs.call import Call
from shellgames.programs.network.bait import check_secret

ANSWER_BYTES = 4096
FAILURE_DELAY_S = 2.0  # PAM's pause after a wrong password


async def ask(call: Call, prompt: str, *, hidden: bool = False) -> str | None:
    """Read one answer from stdin, be it a terminal or not. Every answer is logged."""
    if isinstance(call.stdin, Terminal):
        return await call.stdin.ask(prompt, call.program, hidden=hidden)
    call.write_error(prompt)
    try:
        line = await call.stdin.readline()
    except OSError:
        return None
    if not line:
        return None
    answer = decode(line.removesuffix(b"\n")[:ANSWER_BYTES])
    call.process.emit(ProgramInput(call.program, answer))
    return answer


async def is_password_of(call: Call, user: str, typed: str | None) -> bool:
    """The password that opened this session always works, as it would on a real machine."""
    login = call.process.login
    if typed is None:
        return False
    if (user, typed) == (login.user, login.password):
        return True
    hashed = Database(call).password_hash(user)
    bait = bait_password_of(call.memory, user)
    is_bait = await check_secret(call.process, typed, bait, service=call.program, user=user)
    if is_bait or verify_password(typed, hashed):
        return True
    await asyncio.sleep(FAILURE_DELAY_S)
    return False


def own_name(call: Call) -> str:
    return call.memory.accounts.user_name(call.files.credentials.uid)
