"""The colours of `ls --color`, and dircolors, which sets them."""

import re
import stat
from collections.abc import Mapping

from shellgames.memory.inode import Inode
from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_COLOR_TERMINAL = re.compile(r"color|^(xterm|screen|tmux|linux|rxvt|vt100|ansi|putty|konsole|st$)")
_BUILT_IN = {
    "rs": "0",
    "di": "01;34",
    "ln": "01;36",
    "pi": "33",
    "so": "01;35",
    "do": "01;35",
    "bd": "01;33",
    "cd": "01;33",
    "su": "37;41",
    "sg": "30;43",
    "tw": "30;42",
    "ow": "34;42",
    "st": "37;44",
    "ex": "01;32",
}
_DEFAULT_KINDS = (
    "rs=0:di=01;34:ln=01;36:mh=00:pi=40;33:so=01;35:do=01;35:bd=40;33;01:cd=40;33;01:"
    "or=40;31;01:mi=00:su=37;41:sg=30;43:ca=00:tw=30;42:ow=34;42:st=37;44:ex=01;32:"
)
_DEFAULT_ENDINGS = {
    "01;31": ".tar .tgz .arc .arj .taz .lha .lz4 .lzh .lzma .tlz .txz .tzo .t7z .zip .z .dz .gz "
    ".lrz .lz .lzo .xz .zst .tzst .bz2 .bz .tbz .tbz2 .tz .deb .rpm .jar .war .ear .sar .rar .alz "
    ".ace .zoo .cpio .7z .rz .cab .wim .swm .dwm .esd",
    "01;35": ".avif .jpg .jpeg .mjpg .mjpeg .gif .bmp .pbm .pgm .ppm .tga .xbm .xpm .tif .tiff "
    ".png .svg .svgz .mng .pcx .mov .mpg .mpeg .m2v .mkv .webm .webp .ogm .mp4 .m4v .mp4v .vob "
    ".qt .nuv .wmv .asf .rm .rmvb .flc .avi .fli .flv .gl .dl .xcf .xwd .yuv .cgm .emf .ogv .ogx",
    "00;36": ".aac .au .flac .m4a .mid .midi .mka .mp3 .mpc .ogg .ra .wav .oga .opus .spx .xspf",
    "00;90": "~ # .bak .old .orig .part .rej .swp .tmp .dpkg-dist .dpkg-old .ucf-dist .ucf-new "
    ".ucf-old .rpmnew .rpmorig .rpmsave",
}
_KINDS = {
    stat.S_IFLNK: "ln",
    stat.S_IFIFO: "pi",
    stat.S_IFSOCK: "so",
    stat.S_IFBLK: "bd",
    stat.S_IFCHR: "cd",
}
LS_COLORS_CHARACTERS = 1 << 15


def _has_colors(environ: Mapping[str, str]) -> bool:
    return bool(environ.get("COLORTERM") or _COLOR_TERMINAL.search(environ.get("TERM", "")))


class Palette:
    def __init__(self, setting: str) -> None:
        pairs = [item.partition("=")[::2] for item in setting[:LS_COLORS_CHARACTERS].split(":")]
        self._kinds = _BUILT_IN | dict(pairs)
        self._endings = {key[1:].lower(): code for key, code in pairs if key.startswith("*")}
        self._lengths = sorted({len(ending) for ending in self._endings}, reverse=True)
        self._used = False

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "Palette | None":
        setting = environ.get("LS_COLORS", "")
        return cls(setting) if setting or _has_colors(environ) else None

    def paint(self, text: str, name: str, inode: Inode | None, *, broken: bool = False) -> str:
        """Colour `text`, which shows the file `name`. The inode is None for a missing file."""
        code = self._code(name, inode, broken)
        return text if code is None else f"\x1b[{code}m{text}\x1b[0m"

    def with_first_reset(self, output: str) -> str:
        """The first colour that is ever written comes after a reset."""
        if self._used or "\x1b[" not in output:
            return output
        self._used = True
        return output.replace("\x1b[", "\x1b[0m\x1b[", 1)

    def _code(self, name: str, inode: Inode | None, broken: bool) -> str | None:
        if inode is None:
            return self._first("mi", "or")
        mode = inode.mode
        if inode.is_directory:
            sticky, shared = bool(mode & stat.S_ISVTX), bool(mode & stat.S_IWOTH)
            return self._first("tw" * (sticky and shared), "ow" * shared, "st" * sticky, "di")
        if not inode.is_file:
            return self._first("or" * broken, _KINDS.get(stat.S_IFMT(mode), "or"))
        traits = {"su": stat.S_ISUID, "sg": stat.S_ISGID, "ex": 0o111}
        if special := self._first(*(kind for kind, bits in traits.items() if mode & bits)):
            return special
        endings = (self._endings.get(name[-length:].lower()) for length in self._lengths)
        return next(filter(None, endings), None) or self._first("fi")

    def _first(self, *kinds: str) -> str | None:
        codes = (self._kinds.get(kind, "") for kind in kinds if kind)
        return next((code for code in codes if code.strip("0")), None)


@program(
    "dircolors",
    options="b|sh|bourne-shell c|csh|c-shell",
    lacks="p|print-database print-ls-colors",
    files_only=True,
)
async def dircolors(call: Call) -> int:
    for path in call.operands:
        call.files.stat(path)
        raise Unsupported(f"{path}: invalid line;  missing second token")
    syntax, shell = call.options.last_of("b", "c"), call.environ.get("SHELL")
    if not syntax and not shell:
        raise Failure("no SHELL environment variable, and no shell type option given")
    endings = (f"*{end}={code}:" for code, ends in _DEFAULT_ENDINGS.items() for end in ends.split())
    value = _DEFAULT_KINDS + "".join(endings) if _has_colors(call.environ) else ""
    if syntax == "c" or (not syntax and shell and shell.endswith("csh")):
        await call.print(f"setenv LS_COLORS '{value}'")
    else:
        await call.print(f"LS_COLORS='{value}';", "export LS_COLORS")
    return 0
