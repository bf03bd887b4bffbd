"""A server that works on the decoy's files, with the rights of its own account."""

import contextlib
import posixpath
from typing import ClassVar

from shellgames.events import MachineChanged
from shellgames.kernel.process import Process
from shellgames.kernel.streams import Device, Stream
from shellgames.memory.inode import Credentials
from shellgames.memory.machine import ServiceState
from shellgames.posix.text import decode
from shellgames.programs.network.servers import Server

SETTINGS_BYTES = 128 << 10  # of one configuration file
SETTINGS_FILES = 16  # of one directory
_NOBODY = Credentials(65534, 65534)
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Daemon(Server):
    service: ClassVar[str]
    account: ClassVar[str]
    directory: ClassVar[str] = "/"

    def __init__(self, process: Process, peer: str, port: int, peer_uid: int | None = None) -> None:
        super().__init__(process, peer, port, peer_uid)
        self._as_root, accounts = process.files, process.memory.accounts
        user = accounts.user(self.account)
        process.files = process.files.acting_as(accounts.credentials(user) if user else _NOBODY)
        process.files.umask = 0o022
        process.environ = {"PATH": _PATH, "HOME": user.home if user else "/", "USER": self.account}
        for directory in ("/", self.directory):
            with contextlib.suppress(OSError):
                process.files.change_directory(directory)

    @property
    def service_state(self) -> ServiceState:
        return self.process.memory.machine.services.get(self.service) or ServiceState(
            False, False, 0, 0
        )

    def stop(self) -> None:
        self.process.memory.machine.stop_service(self.service)
        self.process.emit(MachineChanged("service", self.service, "stop"))

    def text_of(self, path: str) -> str:
        """Return a configuration file, or nothing if it is missing or huge."""
        inode = self._as_root.probe(path)
        is_usable = inode and inode.is_file and inode.size <= SETTINGS_BYTES
        return decode(self._as_root.read(path)) if is_usable else ""

    def files_in(self, directory: str) -> list[str]:
        names = (
            sorted(self._as_root.list(directory)) if self._as_root.is_directory(directory) else []
        )
        return [posixpath.join(directory, name) for name in names[:SETTINGS_FILES]]

    async def run_shell(self, command: str, source: Stream, output: Stream) -> int:
        """Run a command in the view, as the service's account."""
        streams = {0: source, 1: output, 2: Device()}
        return await self.process.run(["sh", "-c", command], path="/bin/sh", descriptors=streams)
