"""Records what Debian 12's nano and Vim do with each case of `editors.jsonl`. Run it there:

    python -m tests.support.record_editors

A case has a `command`, the `text` of the file `f` (or null), and `keys`, which are typed in pieces.
This fills in the `screen` and `cursor` before the last piece, and the file that was `saved`.
The terminal emulator misreads how nano scrolls, so a case in which it does ends with Ctrl-L.
"""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import shlex
import struct
import tempfile
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyte

CASES = Path(__file__).parents[1] / "shellgames/programs/editors/editors.jsonl"
COLUMNS, ROWS = 80, 12
QUIET_S = 1.3  # Vim waits a second after Esc, and after a warning
KEY_S = 0.15
PROGRAMS = {"nano": "nano", "vi": "vim.tiny", "vim": "vim.basic"}


class Screen(pyte.Screen):
    def __init__(self):
        super().__init__(COLUMNS, ROWS)
        self.feed = pyte.ByteStream(self).feed

    def select_graphic_rendition(self, *attributes, private=False):
        pass

    def shown(self):
        return {
            "screen": [
                re.sub(r"\d+ seconds? ago *", "lately ", row).rstrip() for row in self.display
            ],
            "cursor": [self.cursor.y, self.cursor.x],
        }


def record(case):
    with tempfile.TemporaryDirectory() as directory:
        file, argv = Path(directory, "f"), shlex.split(case["command"])
        if case["text"] is not None:
            file.write_bytes(case["text"].encode())
        Path(directory, ".local/share/nano").mkdir(parents=True)
        pid, terminal = pty.fork()
        if not pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
            os.chdir(directory)
            environ = {"TERM": "vt220", "LANG": "C.UTF-8", "HOME": directory, "PATH": "/usr/bin"}
            os.execvpe(PROGRAMS[argv[0]], argv, environ)
        screen = Screen()
        _settle(terminal, screen)
        for piece in case["keys"]:
            shown = screen.shown()
            for key in re.findall(r"(?s)\x1b\[\d*.|\x1b?.", piece):  # nano draws between keys only
                with contextlib.suppress(OSError):
                    os.write(terminal, key.encode())
                time.sleep(KEY_S)
            _settle(terminal, screen)
        os.close(terminal)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        saved = file.read_bytes().decode() if file.exists() else None
        return case | shown | {"saved": saved, "status": status}


def _settle(terminal, screen):
    while select.select([terminal], [], [], QUIET_S)[0]:
        try:
            screen.feed(os.read(terminal, 1 << 16))
        except OSError:
            return


if __name__ == "__main__":
    with ThreadPoolExecutor(24) as pool:
        cases = [*pool.map(record, map(json.loads, CASES.read_text().splitlines()))]
    CASES.write_text("".join(json.dumps(case) + "\n" for case in cases))
