"""tar's command line, in which an option such as -C acts on the names that follow it."""

import os
import re
from collections.abc import Sequence
from tarfile import BLOCKSIZE, RECORDSIZE
from typing import NamedTuple

from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.options import Grammar, Options
from shellgames.programs.archives.tar.transforms import Transform, parse_transforms
from shellgames.programs.call import Call
from shellgames.programs.files.common import matches_any
from shellgames.programs.files.modes import Mode
from shellgames.programs.files.usage import is_excluded, read_names
from shellgames.programs.formats import choose, parse_size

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
    "no-selinux delay-directory-restore one-top-level=? to-command= W|verify utc anchored "
    "A|catenate|concatenate V|label= test-label R|block-number K|starting-file= occurrence=? "
    "backup=? suffix= ignore-case no-ignore-case wildcards-match-slash no-wildcards-match-slash "
    "exclude-tag= exclude-tag-all= exclude-tag-under= exclude-caches-all exclude-caches-under "
    "hard-dereference record-size= index-file= quoting-style= show-defaults add-file= clamp-mtime "
    "verbatim-files-from no-null no-unquote unquote l|check-links no-seek no-auto-compress "
    "old-archive|portability keep-directory-symlink overwrite-dir recursive-unlink pax-option= "
    "xattrs-include= xattrs-exclude= no-delay-directory-restore ignore-command-error restrict "
    "g|listed-incremental= G|incremental level= Z|compress zstd lzip lzop",
    lacks="M|multi-volume w|interactive usage "
    "L|tape-length= exclude-vcs-ignores exclude-ignore= owner-map= group-map=",
)
_TAKE_A_VALUE = "bCfFgHIKLNTVX"
_MODES = ("c", "x", "t", "r", "u", "d", "delete", "A", "test-label")
_FORMATS = ("gnu", "oldgnu", "pax", "posix", "ustar", "v7")
_ON_CLASH = {"k": "keep-old-files", "U": "unlink-first"} | {
    each: each for each in ("overwrite", "skip-old-files", "keep-newer-files", "no-overwrite-dir")
}
_DEFAULTS = (
    "--format=gnu -f- -b20 --quoting-style=escape --rmt-command=/usr/sbin/rmt "
    "--rsh-command=/usr/bin/rsh"
)
LARGEST_RECORD = 1 << 22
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
        self.format, self.record_bytes = "gnu", RECORDSIZE
        self._null = self._literal = False

    async def read(self) -> None:
        call, items = self.call, await _split(self.call)
        options = call.options = Options([item for item in items if item[0]])
        if "show-defaults" in options:
            await call.print(_DEFAULTS)
            raise Failure("", 0)
        self._read_layout(options)
        modes = [key for key in _MODES if key in options]
        if len(modes) > 1:
            choices = "'-Acdtrux', '--delete' or  '--test-label'"
            raise UsageError(f"You may not specify more than one {choices} option")
        if not modes:
            choices = "'-Acdtrux', '--delete' or '--test-label'"
            raise UsageError(f"You must specify one of the {choices} options")
        self.mode, self.archive = modes[0], options.get("f", "-")
        self.verbosity = len(options.all("v")) + (self.mode == "t")
        self.verbosity = 2 if "utc" in options else self.verbosity
        self.codec = _codec(call, self.archive)
        self.transforms = parse_transforms(options.all("transform"))
        for key, value in items:
            await self._apply(key, value)
        if self.mode == "c" and not self.names and not options.last_of("T", "V"):
            raise UsageError("Cowardly refusing to create an empty archive")

    def _read_layout(self, options: Options) -> None:
        policies = [*dict.fromkeys(_ON_CLASH[key] for key, _ in options.given if key in _ON_CLASH)]
        if len(policies) > 1:
            raise UsageError(f"'--{policies[1]}' cannot be used with '--{policies[0]}'")
        if len(options.all("f")) > 1:
            raise UsageError("Multiple archive files require '-M' option")
        try:
            choose(options.get("sort", "none"), "--sort", "none name inode")
        except UsageError as error:
            raise Failure(error.message) from None
        if "mode" in options and not Mode.parse(options.get("mode", "")):
            raise fatal(self.call, "Invalid mode given on option")
        for key, value in options.given:
            if key in ("H", "posix", "old-archive"):
                self.format = {"posix": "posix", "old-archive": "v7"}.get(key, value)
                if self.format not in _FORMATS:
                    raise UsageError(f"{value}: Invalid archive format")
            elif key in ("b", "record-size"):
                size = (parse_size(value) or 0) * (BLOCKSIZE if key == "b" else 1)
                if not 0 < size <= LARGEST_RECORD:
                    what = "blocking factor" if key == "b" else "record size"
                    raise UsageError(f"{value}: Invalid {what}")
                if size % BLOCKSIZE:
                    raise UsageError(f"Record size must be a multiple of {BLOCKSIZE}.")
                self.record_bytes = size

    async def excludes(self, patterns: Sequence[str], path: str) -> bool:
        if self.call.options.last_of("anchored", "no-anchored") == "anchored":
            return await matches_any(self.call, patterns, path)
        return await is_excluded(self.call, patterns, path)

    async def _apply(self, key: str, value: str) -> None:
        rest = self.rest
        await self.call.checkpoint()
        if key in ("", "add-file", "K"):
            self.names.append(rest._replace(path=value))
            self.idle.clear()
        elif key == "T":
            verbatim = self._null or "verbatim-files-from" in self.call.options
            lines = iter(await self._lines(value, self._null))
            for line in lines:
                if line.startswith("-C") and not verbatim:
                    await self._apply("C", line[2:].strip() or next(lines, "."))
                else:
                    await self._apply("", line)
            self.idle.clear()
        elif key == "C":
            self.rest = rest._replace(directories=(*rest.directories, value))
            self.idle.append(f"-C ‘{value}’")
        elif key in ("exclude", "X", *_PRESET_EXCLUSIONS):
            patterns = await self._lines(value, False, "") if key == "X" else [value]
            if self._literal:
                patterns = [re.sub(r"[][*?\\]", r"\\\g<0>", each) for each in patterns]
            self.rest = rest._replace(
                excluded=(*rest.excluded, *_PRESET_EXCLUSIONS.get(key, patterns))
            )
            self.idle.append(
                f"--{'exclude-from' if key == 'X' else key} ‘{value}’".removesuffix(" ‘’")
            )
        elif key in ("wildcards", "no-wildcards"):
            self._literal = key == "no-wildcards"
        elif key == "null":
            self._null = True
            self.idle.append("--null")
        elif key in ("recursion", "no-recursion"):
            self.rest = rest._replace(recursive=key == "recursion")
            self.idle.append(f"--{key}")

    async def _lines(self, path: str, null: bool, step: str = "Cannot stat: ") -> list[str]:
        try:
            return await read_names(self.call, path, "\0" if null else "\n")
        except OSError as error:
            raise fatal(self.call, f"{path}: {step}{error.strerror}") from None


def fatal(call: Call, message: str) -> Failure:
    call.warn(message)
    return Failure(FATAL)


def _codec(call: Call, archive: str) -> str | None:
    options = call.options
    if len({key for key in _CODECS if key in options}) > 1:
        raise UsageError("Conflicting compression options")
    if key := options.last_of(*_CODECS):
        return _CODECS[key]
    if key := options.last_of("I", "Z", "zstd", "lzip", "lzop"):
        name = (options.get(key) or key.replace("Z", "compress")).partition(" ")[0]
        if (codec := name.rpartition("/")[2]) in _CODECS.values():
            return codec
        if call.files.probe(name if "/" in name else f"/usr/bin/{name}"):
            raise Unsupported(f"{name}: Cannot exec: No such file or directory")
        call.write_error(f"/bin/sh: 1: {name}: not found\n")
        raise fatal(call, "Child returned status 127")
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
