"""tar's command line, in which an option such as -C acts on the names that follow it."""

import os
from typing import NamedTuple

from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.options import Grammar, Options
from shellgames.programs.archives.tar.transforms import Transform, parse_transforms
from shellgames.programs.call import Call
from shellgames.programs.files.usage import read_names

FATAL = "Error is not recoverable: exiting now"
_GRAMMAR = Grammar(
    "+c|create x|extract|get t|list r|append u|update d|diff|compare delete f|file= v|verbose "
    "z|gzip|gunzip|ungzip j|bzip2 J|xz lzma a|auto-compress I|use-compress-program= C|directory= "
    "T|files-from= null exclude= X|exclude-from= exclude-vcs exclude-backups strip-components= "
    "p|preserve-permissions|same-permissions no-same-permissions P|absolute-names O|to-stdout "
    "k|keep-old-files skip-old-files keep-newer-files overwrite U|unlink-first h|dereference "
    "m|touch wildcards no-wildcards no-anchored recursion no-recursion remove-files owner= group= "
    "mode= mtime= numeric-owner o|no-same-owner same-owner one-file-system sort= full-time totals "
    "N|newer|after-date= newer-mtime= ignore-failed-read warning= checkpoint=? checkpoint-action= "
    "S|sparse acls xattrs selinux H|format= posix b|blocking-factor= B|read-full-records "
    "i|ignore-zeros force-local atime-preserve=? exclude-caches no-overwrite-dir transform|xform= "
    "show-transformed-names|show-stored-names n|seek s|same-order|preserve-order no-xattrs no-acls "
    "no-selinux delay-directory-restore one-top-level=? to-command= W|verify",
    lacks="A|catenate|concatenate g|listed-incremental= G|incremental M|multi-volume "
    "w|interactive Z|compress zstd lzip lzop usage V|label= L|tape-length= R|block-number "
    "l|check-links backup=? occurrence=? test-label K|starting-file=",
)
_TAKE_A_VALUE = "bCfFgHIKLNTVX"
_MODES = ("c", "x", "t", "r", "u", "d", "delete")
_CODECS = {"z": "gzip", "j": "bzip2", "J": "xz", "lzma": "lzma"}
_SUFFIXES = {"gz": "gzip", "tgz": "gzip", "bz2": "bzip2", "tbz2": "bzip2", "xz": "xz", "txz": "xz"}
_PRESET_EXCLUSIONS = {
    "exclude-vcs": ("CVS", ".cvsignore", ".svn", ".git", ".gitignore", ".gitattributes", ".hg"),
    "exclude-backups": (".#*", "*~", "#*#"),
}


class Name(NamedTuple):
    path: str
    directories: tuple[str, ...]  # each -C so far
    excluded: tuple[str, ...]
    recursive: bool


class Request:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.names: list[Name] = []
        self.rest = Name("", (), (), True)  # what would act on one more name
        self.idle: list[str] = []  # positional options that no name follows
        self.mode = self.archive = ""
        self.codec: str | None = None
        self.verbosity = 0
        self.transforms: list[Transform] = []
        self._null = False

    async def read(self) -> None:
        call, items = self.call, await _split(self.call)
        options = call.options = Options([item for item in items if item[0]])
        modes = [key for key in _MODES if key in options]
        if len(modes) > 1:
            choices = "'-Acdtrux', '--delete' or  '--test-label'"
            raise UsageError(f"You may not specify more than one {choices} option")
        if not modes:
            choices = "'-Acdtrux', '--delete' or '--test-label'"
            raise UsageError(f"You must specify one of the {choices} options")
        self.mode, self.archive = modes[0], options.get("f", "-")
        self.verbosity = len(options.all("v")) + (self.mode == "t")
        self.codec = _codec(options, self.archive)
        self.transforms = parse_transforms(options.all("transform"))
        for key, value in items:
            await self._apply(key, value)
        if self.mode == "c" and not self.names and "T" not in options:
            raise UsageError("Cowardly refusing to create an empty archive")

    async def _apply(self, key: str, value: str) -> None:
        rest = self.rest
        await self.call.checkpoint()
        if key in ("", "T"):
            paths = await self._lines(value, self._null) if key else [value]
            self.names += [rest._replace(path=path) for path in paths]
            self.idle.clear()
        elif key == "C":
            self.rest = rest._replace(directories=(*rest.directories, value))
            self.idle.append(f"-C ‘{value}’")
        elif key in ("exclude", "X", *_PRESET_EXCLUSIONS):
            patterns = await self._lines(value, False) if key == "X" else [value]
            self.rest = rest._replace(
                excluded=(*rest.excluded, *_PRESET_EXCLUSIONS.get(key, patterns))
            )
            self.idle.append(
                f"--{'exclude-from' if key == 'X' else key} ‘{value}’".removesuffix(" ‘’")
            )
        elif key == "null":
            self._null = True
            self.idle.append("--null")
        elif key in ("recursion", "no-recursion"):
            self.rest = rest._replace(recursive=key == "recursion")
            self.idle.append(f"--{key}")

    async def _lines(self, path: str, null: bool) -> list[str]:
        try:
            return await read_names(self.call, path, "\0" if null else "\n")
        except OSError as error:
            raise fatal(self.call, f"{path}: Cannot stat: {error.strerror}") from None


def fatal(call: Call, message: str) -> Failure:
    call.warn(message)
    return Failure(FATAL)


def _codec(options: Options, archive: str) -> str | None:
    if len({key for key in _CODECS if key in options}) > 1:
        raise UsageError("Conflicting compression options")
    if key := options.last_of(*_CODECS):
        return _CODECS[key]
    if (command := options.get("I")) is not None:
        if (codec := command.partition(" ")[0]) not in _CODECS.values():
            raise Unsupported(f"{command}: Cannot exec: No such file or directory")
        return codec
    return codec_by_name(archive) if "a" in options and "c" in options else None


def codec_by_name(archive: str) -> str | None:
    return _SUFFIXES.get(archive.rpartition(".")[2])


async def _split(call: Call) -> list[tuple[str, str]]:
    """Return options and names in the order given. A name has the key ""."""
    words, items, index = _modernized(call.arguments), [], 0
    while index < len(words):
        if words[index] == "-" or not words[index].startswith("-"):
            items.append(("", words[index]))
            index += 1
            continue
        try:
            options, rest = _GRAMMAR.parse(words[index:])
        except UsageError as error:
            raise UsageError(error.message, os.EX_USAGE) from None
        items += options.given
        index = len(words) - len(rest)
        if words[index - 1] == "--":
            return items + [("", word) for word in rest]
        await call.checkpoint()
    return items


def _modernized(words: list[str]) -> list[str]:
    """Rewrite the old style, `czf FILE`, as `-c -z -f FILE`."""
    if not words or words[0].startswith("-"):
        return words
    modern, rest = [], iter(words[1:])
    for letter in words[0]:
        modern.append(f"-{letter}")
        if letter in _TAKE_A_VALUE:
            if (value := next(rest, None)) is None:
                raise UsageError(f"Old option '{letter}' requires an argument.")
            modern.append(value)
    return [*modern, *rest]
