"""A shell's life around its commands: the files that it reads first, and what it does last."""

import contextlib
import signal
from collections.abc import Awaitable, Callable

from shellgames.kernel.effects import unnoted_if_stock
from shellgames.kernel.stopping import until_in_front
from shellgames.posix.errors import Killed
from shellgames.shell import Shell, history, scripts, subshells
from shellgames.shell.errors import Abandon


async def _source_first(shell: Shell, *paths: str) -> None:
    home = shell.variables.get("HOME") or ""
    for path in paths:
        try:
            async with shell.traps.interruptible():
                with unnoted_if_stock(shell.process, path := path.replace("~", home, 1)):
                    await scripts.source(shell, path)
        except OSError:
            continue
        except Killed as death:
            shell.survive(death)
        except Abandon:
            pass
        return


async def read_profile(shell: Shell) -> None:
    await _source_first(shell, "/etc/profile")
    own = () if shell.dash else ("~/.bash_profile", "~/.bash_login")
    await _source_first(shell, *own, "~/.profile")


async def read_rc_files(shell: Shell, own: str = "~/.bashrc") -> None:
    await _source_first(shell, "/etc/bash.bashrc")
    await _source_first(shell, own)


async def read_environment_file(shell: Shell, variable: str = "BASH_ENV") -> None:
    if (path := shell.variables.get(variable)) and "posix" not in shell.options:
        await _source_first(shell, await shell.expand.document(path))


async def live_interactively(shell: Shell, work: Callable[[], Awaitable[int]]) -> int:
    """Run `work` with the terminal's signals, and keep the history afterwards."""
    process, terminal = shell.process, shell.process.terminal
    owns_terminal = terminal is not None and process.stream(0) is terminal
    outer_group = process.job or process.group
    if terminal and owns_terminal:
        await until_in_front(terminal, signal.SIGTTIN)
        terminal.foreground = process.group = process.pid
        process.job = 0
    hung_up = True
    try:
        status = await subshells.live(shell, work)
        hung_up = False
        if "login_shell" in shell.shopts and not shell.dash:
            with contextlib.suppress(Killed):
                await subshells.live(shell, lambda: _log_out(shell))
        return status
    finally:
        history.save(shell)
        shell.jobs.hang_up(running_too=hung_up or "huponexit" in shell.shopts)
        if terminal and owns_terminal:
            terminal.foreground = outer_group


async def _log_out(shell: Shell) -> int:
    shell.traps.set("EXIT", None)
    await _source_first(shell, "~/.bash_logout")
    return 0
