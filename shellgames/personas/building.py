"""Building a persona's image: its own files, laid over a root file system."""

import itertools
import os
import posixpath
import stat
import zlib
from collections.abc import Collection, Container
from pathlib import Path

from shellgames.errors import OperatorError
from shellgames.images import Entry, RootFS
from shellgames.memory.decoy import DAY_S
from shellgames.memory.image import Image
from shellgames.memory.inode import Inode, Listed
from shellgames.memory.persona import File, Persona
from shellgames.memory.tree import ROOT_NUMBER
from shellgames.memory.unix_sockets import UNIX_SOCKETS
from shellgames.personas.accounts import join_accounts, require, tables, with_own_tables
from shellgames.personas.databases import skeletons, system_files
from shellgames.personas.listing import Listing
from shellgames.personas.recipes import rootfs_for
from shellgames.personas.stock import StockFiles
from shellgames.personas.systems import with_system
from shellgames.personas.templates import check_template
from shellgames.personas.upkeep import copies, rewritten
from shellgames.posix.text import encode

CONTENT_BYTES = 64 << 20  # of one image; every Session actor holds a copy
CONTENT_FILES = 50_000
AT_BOOT = -0.5  # an `mtime` that stands for the last boot
AT_UPGRADE = 0.5  # added to the time of a package's build, stands for its installation
_FIRST_NUMBER = 130_561
_MOUNTS = {"/proc": "proc", "/sys": "sysfs", "/dev/pts": "devpts"}
_DEVICES = """
null 666 1 3  zero 666 1 5  full 666 1 7  random 666 1 8  urandom 666 1 9  mem 640 1 1
kmsg 644 1 11  port 640 1 4  tty 666 5 0  console 600 5 1  ptmx 666 5 2
cpu_dma_latency 600 10 125  userfaultfd 600 10 126  sg0 660 21 0  vcsa 660 7 128  vcsa1 660 7 129
autofs 644 10 235  fuse 666 10 229  hpet 600 10 228  hwrng 600 10 183
loop-control 660 10 237  net/tun 666 10 200  mapper/control 600 10 236  rtc0 600 251 0
snapshot 600 10 231  vcs 660 7 0  vcs1 660 7 1  vga_arbiter 600 10 127
"""
_TTY_GID, _DISK_GID = 5, 6


def build_image(
    persona: Persona, rootfs: RootFS | None = None, without: Collection[str] = ()
) -> Image:
    """Lay a persona over `rootfs`, by default its own.

    The packages and paths `without` are left out, and no visitor can install them.
    """
    rootfs = rootfs or rootfs_for(persona)
    if isinstance(rootfs, Listing):
        _check_packages(persona, rootfs)
    stock = StockFiles(rootfs, without)
    persona, uids, gids = join_accounts(
        with_own_tables(with_system(persona, stock)), *tables(stock)
    )
    builder = _Builder(persona)
    for entry in stock.entries.values():
        builder.add_listed(entry, uids.get(entry.uid, entry.uid), gids.get(entry.gid, entry.gid))
    builder.add_devices()
    for home, entry in skeletons(persona, stock):
        builder.add_listed(entry, home.uid, home.group_id)
    for path, file in sorted(
        (system_files(persona, stock) | _programs(persona) | persona.files).items()
    ):
        if file.package is None or file.package in stock.packages:
            builder.add_file(path, file)
    builder.add_sockets(stock.packages)
    if persona.system.is_debian and not persona.system.image:
        builder.add_upkeep(stock)
    templates, bait = frozenset(builder.templates), frozenset(builder.bait)
    persona = persona.model_copy(update={"files": {}})
    return Image(
        persona, stock.packages, builder.inodes, templates, bait, rootfs.digest, frozenset(without)
    )


def _programs(persona: Persona) -> dict[str, File]:
    return {
        f"/usr/local/bin/{name}": File(
            size=900_000 + zlib.crc32(name.encode()) % 99_999 * 8, mode="755"
        )
        for name in persona.programs
    }


def _check_packages(persona: Persona, listing: Listing) -> None:
    """Debian has far more than the listing, so only a real index can refuse a name."""
    twin = listing.real_twin
    unknown = [name for name in persona.packages if twin and not twin.indexed(name)]
    require(persona, "package", unknown, listing.optional)


class _Builder:
    def __init__(self, persona: Persona) -> None:
        self.persona = persona
        root = Inode(ROOT_NUMBER, stat.S_IFDIR | 0o755, links=2, entries={}, parent=ROOT_NUMBER)
        self.inodes = {ROOT_NUMBER: root}
        self.templates: set[int] = set()
        self.bait: set[int] = set()
        self._paths = {"/": root}
        self._numbers = itertools.count(_FIRST_NUMBER)
        self._content_bytes = self._content_files = 0

    def add_listed(self, entry: Entry, uid: int, gid: int) -> None:
        if entry.path in self._paths:
            return
        if entry.is_file and (first := self._paths.get(entry.target)):
            above, name = posixpath.split(entry.path)
            self._entries(above)[name] = first.number
            first.links += 1
            return
        inode = self._node(entry.path, entry.mode)
        inode.uid, inode.gid, inode.mtime = uid, gid, entry.mtime
        if entry.is_symlink:
            inode.data = encode(entry.target)
        elif entry.size:
            inode.listed = Listed(entry.path, entry.size, entry.digest)

    def add_devices(self) -> None:
        words = _DEVICES.split()
        nodes = [
            (name, stat.S_IFCHR | int(mode, 8), int(major), int(minor))
            for name, mode, major, minor in zip(*[iter(words)] * 4, strict=True)
        ]
        nodes += [(f"tty{number}", stat.S_IFCHR | 0o620, 4, number) for number in range(64)]
        nodes += [(f"ttyS{number}", stat.S_IFCHR | 0o660, 4, 64 + number) for number in range(4)]
        disks = ("sda", "sda1", "sda2") if self.persona.hardware.swap_mb else ("sda", "sda1")
        nodes += [(name, stat.S_IFBLK | 0o660, 8, minor) for minor, name in enumerate(disks)]
        if gpu := self.persona.hardware.gpu:
            cards = {"nvidiactl": 255} | {f"nvidia{index}": index for index in range(gpu.count)}
            nodes += [(name, stat.S_IFCHR | 0o666, 195, minor) for name, minor in cards.items()]
        for name, mode, major, minor in nodes:
            inode = self._node(f"/dev/{name}", mode)
            inode.device, inode.mtime = os.makedev(major, minor), AT_BOOT
            is_terminal = name.startswith(("tty", "ptmx", "vcs"))
            inode.gid = _DISK_GID if stat.S_ISBLK(mode) else _TTY_GID * is_terminal
        for path, name in _MOUNTS.items():
            self._directory(path).mount = name

    def add_sockets(self, packages: Container[str]) -> None:
        for name, service in self.persona.services.items():
            is_running = service.enabled and (
                service.package is None or service.package in packages
            )
            for path in UNIX_SOCKETS.get(name, ()) if is_running else ():
                socket = self._node(path, stat.S_IFSOCK | 0o666)
                socket.mtime = AT_BOOT
                for daemon in service.processes[-1:]:
                    account = self.persona.accounts[daemon.user]
                    socket.uid, socket.gid = account.uid, account.group_id

    def add_upkeep(self, stock: StockFiles) -> None:
        for path, target in copies(stock):
            if (source := self._paths.get(path)) and target not in self._paths:
                twin = self._node(target, source.mode)
                twin.data, twin.listed = source.data, source.listed
        for path, built in rewritten(stock):
            if (inode := self._paths.get(path)) and inode.mtime >= 0 and built:
                inode.mtime = built + AT_UPGRADE

    def add_file(self, path: str, file: File) -> None:
        if file.absent:
            self._remove(path)
        elif file.socket:
            self._place(path, stat.S_IFSOCK | 0o777, file)
        elif file.source is not None:
            self._add_source(path, Path(file.source), file)
        elif file.link is not None:
            self._place(path, stat.S_IFLNK | 0o777, file).data = encode(file.link)
        elif file.size is not None:
            inode = self._place(path, stat.S_IFREG | 0o644, file)
            inode.listed = Listed(path, file.size) if file.size else None
        elif file.text is not None:
            inode = self._place(path, stat.S_IFREG | 0o644, file)
            inode.data = encode(file.text)
            if check_template(file.text, path):
                self.templates.add(inode.number)
        elif (old := self._paths.get(path)) and old.is_file and old.number and file.age_days:
            old.mtime = -max(1, round(file.age_days * DAY_S))
        else:
            self._place(path, stat.S_IFDIR | 0o755, file)

    def _remove(self, path: str) -> None:
        above, name = posixpath.split(path)
        if number := self._entries(above).get(name):
            inode = self.inodes[number]
            for child in [*(inode.entries or ())]:
                self._remove(f"{path}/{child}")
            del self._entries(above)[name]
            self._directory(above).links -= inode.is_directory
            inode.links -= 1
            if inode.is_directory or not inode.links:
                del self.inodes[number]
                inode.number = 0  # it may still be in `_paths`, under another spelling
            self._paths.pop(path, None)

    def _add_source(self, path: str, source: Path, file: File) -> None:
        try:
            mode = source.lstat().st_mode
            self._content_files += 1
            self._content_bytes += source.lstat().st_size
            if self._content_bytes > CONTENT_BYTES or self._content_files > CONTENT_FILES:
                raise OperatorError(
                    f"persona content passes 64 MiB or 50,000 files at {source}; leave some out"
                )
            if stat.S_ISLNK(mode):
                self._place(path, mode, file).data = encode(os.readlink(source))
            elif stat.S_ISREG(mode):
                usual = stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)
                self._place(path, usual, file).data = source.read_bytes()
            elif stat.S_ISDIR(mode):
                self._place(path, stat.S_IFDIR | 0o755, file)
                inside = file.model_copy(update={"mode": None})
                for name in sorted(os.listdir(source)):
                    self._add_source(f"{path}/{name}", source / name, inside)
        except OSError as error:
            raise OperatorError(f"cannot read {source}: {error.strerror}; mend `source`") from None

    def _place(self, path: str, mode: int, file: File) -> Inode:
        inode = self._node(path, mode)
        if inode.links > 1 and not inode.is_directory:  # its other names keep what they had
            self._remove(path)
            inode = self._node(path, inode.mode)
        inode.data, inode.listed = b"", None
        self.templates.discard(inode.number)
        if file.mode and not inode.is_symlink:
            inode.mode = stat.S_IFMT(mode) | int(file.mode, 8)
        if file.owner:
            user, _, group = file.owner.partition(":")
            accounts = self.persona.accounts
            inode.uid = accounts[user].uid
            own_group = accounts[group if group in accounts else user].group_id
            inode.gid = self.persona.groups.get(group, own_group)
        if file.age_days is not None:
            inode.mtime = -max(1, round(file.age_days * DAY_S))
        elif path.startswith(("/dev", "/run")):
            inode.mtime = AT_BOOT
        if file.bait:
            self.bait.add(inode.number)
        return inode

    def _node(self, path: str, mode: int) -> Inode:
        """Return the inode at a path, made if need be, with its directory's owner."""
        above, name = posixpath.split(path)
        directory = self._directory(above)
        assert directory.entries is not None
        if name in directory.entries:
            inode = self.inodes[directory.entries[name]]
            if inode.is_directory != stat.S_ISDIR(mode):
                kind = "a directory" if inode.is_directory else "no directory"
                raise OperatorError(
                    f"persona file {path}: the image has {kind} there; choose another"
                )
            if stat.S_IFMT(inode.mode) != stat.S_IFMT(mode):
                inode.mode = mode
            return inode
        number = next(self._numbers)
        inode = Inode(number, mode, directory.uid, directory.gid, mtime=min(directory.mtime, 0))
        self.inodes[number] = self._paths[path] = inode
        directory.entries[name] = number
        if stat.S_ISDIR(mode):
            inode.entries, inode.links, inode.parent, inode.name = {}, 2, directory.number, name
            directory.links += 1
        return inode

    def _entries(self, path: str) -> dict[str, int]:
        entries = self._directory(path).entries
        assert entries is not None
        return entries

    def _directory(self, path: str, hops: int = 0) -> Inode:
        inode = self._paths.get(path)
        if inode is None or not inode.number:
            above, name = posixpath.split(path)
            number = (self._directory(above, hops).entries or {}).get(name)
            inode = self.inodes[number] if number else self._node(path, stat.S_IFDIR | 0o755)
        if inode.is_symlink and hops < 8:
            target = posixpath.join(posixpath.dirname(path), inode.target)
            return self._directory(posixpath.normpath(target), hops + 1)
        if not inode.is_directory:
            raise OperatorError(f"persona files lie in {path}, which is no directory; move them")
        return inode
