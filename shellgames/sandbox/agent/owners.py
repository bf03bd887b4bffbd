"""`chown` in a sandbox, which has only one uid: the wish is noted, for the session to carry out."""

import ctypes
import errno
import os

from .interception import Caller, Handler

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_UNCHANGED = 0xFFFFFFFF

Owner = tuple[int | None, int | None]


class Owners:
    def __init__(self) -> None:
        self._wishes: dict[int, Owner] = {}  # by inode

    def handlers(self) -> dict[str, Handler]:
        def by_path(flags: int) -> Handler:
            return lambda caller, path, uid, gid, *_: self._at(
                caller, _AT_FDCWD, path, uid, gid, flags
            )

        return {
            "chown": by_path(0),
            "lchown": by_path(_AT_SYMLINK_NOFOLLOW),
            "fchownat": self._at,
            "fchown": lambda caller, descriptor, uid, gid, *_: self._note(
                os.stat(_opened(caller, descriptor)), uid, gid
            ),
        }

    def take(self) -> dict[int, Owner]:
        wishes, self._wishes = self._wishes, {}
        return wishes

    def _at(
        self, caller: Caller, directory: int, address: int, uid: int, gid: int, flags: int, *_: int
    ) -> None:
        path, start = caller.string_at(address), _opened(caller, directory)
        if not path:
            info = os.stat(start if flags & _AT_EMPTY_PATH else "")
        else:
            follow = not flags & _AT_SYMLINK_NOFOLLOW
            info = os.stat(os.path.join(start, path), follow_symlinks=follow)
        self._note(info, uid, gid)

    def _note(self, info: os.stat_result, uid: int, gid: int) -> None:
        uid, gid = uid & _UNCHANGED, gid & _UNCHANGED
        if os.getuid() and uid not in (_UNCHANGED, os.getuid()):
            raise OSError(errno.EPERM, "only root gives files away")
        if info.st_dev == os.stat("/").st_dev:
            old_uid, old_gid = self._wishes.get(info.st_ino, (None, None))
            self._wishes[info.st_ino] = (
                old_uid if uid == _UNCHANGED else uid,
                old_gid if gid == _UNCHANGED else gid,
            )


def _opened(caller: Caller, descriptor: int) -> str:
    number = ctypes.c_int(descriptor).value
    return f"/proc/{caller.pid}/" + ("cwd" if number == _AT_FDCWD else f"fd/{number}")
