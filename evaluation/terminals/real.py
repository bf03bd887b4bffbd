"""A real bash in the default persona's image, with no network and only /tmp to write to."""

import asyncio
import os
import termios
from pathlib import Path

from evaluation.terminals.prompted import COLUMNS, ROWS, NoPrompt, PromptedTerminal
from shellgames.sandbox.drivers.process import unprivileged

SCRATCH_BYTES = 256 << 20
# What sshd and PAM would set.
ENVIRONMENT = {
    "HOME": "/root",
    "USER": "root",
    "LOGNAME": "root",
    "SHELL": "/bin/bash",
    "TERM": "xterm",
    "LANG": "C.UTF-8",
    "PATH": "/usr/sbin:/usr/bin",
}


class RealTerminal(PromptedTerminal):
    def __init__(self, root: Path, host_uid: int) -> None:
        super().__init__("root")
        self._root, self._host_uid = root, host_uid
        self._process: asyncio.subprocess.Process | None = None
        self._keyboard, self._screen = os.openpty()

    async def _connect(self) -> None:
        termios.tcsetwinsize(self._screen, (ROWS, COLUMNS))
        os.set_blocking(self._keyboard, False)
        try:
            self._process = await asyncio.create_subprocess_exec(
                *_command(self._root),
                stdin=self._screen,
                stdout=self._screen,
                stderr=self._screen,
                cwd="/",
                umask=0o022,
                start_new_session=True,
                **unprivileged(self._host_uid),
            )
        except OSError as error:
            raise NoPrompt(f"cannot run bwrap ({error.strerror}); install bubblewrap") from None
        finally:
            os.close(self._screen)

    async def _receive(self) -> bytes:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._keyboard, readable.set)
        try:
            await readable.wait()
            return os.read(self._keyboard, 1 << 16)
        except OSError:  # how a terminal says that its last process has gone
            return b""
        finally:
            loop.remove_reader(self._keyboard)

    def _send(self, data: bytes) -> None:
        os.write(self._keyboard, data)

    async def close(self) -> None:
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()
        os.close(self._keyboard)


def _command(rootfs: Path) -> list[str]:
    words: list[object] = [
        *("bwrap", "--unshare-all", "--unshare-user", "--die-with-parent", "--clearenv"),
        *("--uid", 0, "--gid", 0, "--hostname", "web01", "--cap-add", "CAP_DAC_OVERRIDE"),
        *("--ro-bind", rootfs, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/root"),
        *("--size", SCRATCH_BYTES, "--perms", "1777", "--tmpfs", "/tmp"),
        *("--size", SCRATCH_BYTES, "--perms", "0700", "--tmpfs", "/root"),
    ]
    for name, value in ENVIRONMENT.items():
        words += ["--setenv", name, value]
    # A login shell with its own terminal, named -bash in its messages.
    return [*map(str, words), "setsid", "--ctty", "--wait", "bash", "-c", "exec -l bash"]
