"""cat."""

from shellgames.kernel.streams import FileStream, Stream
from shellgames.posix.quoting import quoted_if_needed
from shellgames.programs.call import Call
from shellgames.programs.registry import program


def _visible(byte: int) -> str:
    if byte >= 128:
        return "M-" + _visible(byte - 128)
    return f"^{chr(byte ^ 64)}" if byte < 32 or byte == 127 else chr(byte)


_VISIBLE = {byte: _visible(byte) for byte in range(256) if byte not in b"\t\n"}


class _Decorator:
    """Numbers and marks lines. Its state runs on from one file to the next."""

    def __init__(self, call: Call) -> None:
        given = {key for key, _ in call.options.given}
        self.table = dict(_VISIBLE) if given & set("vAet") else {}
        if given & set("TAt"):
            self.table[9] = "^I"
        self.marks_ends = bool(given & set("EAe"))
        self.numbers_blanks = "n" in given and "b" not in given
        self.numbers = bool(given & set("nb"))
        self.squeezes = "s" in given
        self.count = 0
        self.at_start, self.after_blank = True, False

    def convert(self, chunk: bytes) -> bytes:
        pieces = []
        *lines, rest = chunk.decode("latin-1").translate(self.table).split("\n")
        for line in [f"{each}\n" for each in lines] + ([rest] if rest else []):
            blank = self.at_start and line == "\n"
            if blank and self.after_blank and self.squeezes:
                continue
            if self.at_start and (self.numbers_blanks if blank else self.numbers):
                self.count += 1
                pieces.append(f"{self.count:6}\t")
            self.at_start, self.after_blank = line.endswith("\n"), blank
            pieces.append(line)
        text = "".join(pieces)
        if self.marks_ends:
            text = text.replace("\r\n", "^M\n").replace("\n", "$\n")
        return text.encode("latin-1")


@program(
    "cat",
    options="A|show-all b|number-nonblank e E|show-ends n|number s|squeeze-blank t T|show-tabs u "
    "v|show-nonprinting",
    files_only=True,
)
async def cat(call: Call) -> int:
    decorator = _Decorator(call) if call.options.given else None
    for path in call.inputs():
        writing = False
        try:
            async with call.reading(path) as stream:
                if _feeds_itself(call, stream):
                    call.fail(f"{quoted_if_needed(path)}: input file is output file")
                    continue
                async for chunk in call.chunks(stream):
                    writing = True
                    await call.write(decorator.convert(chunk) if decorator else chunk)
                    writing = False
        except OSError as error:
            if writing:
                raise
            call.fail(f"{quoted_if_needed(path)}: {error.strerror}")
    return call.status


def _feeds_itself(call: Call, stream: Stream) -> bool:
    if not (isinstance(stream, FileStream) and isinstance(call.stdout, FileStream)):
        return False
    inode = call.files.current(stream.inode)
    return inode.number == call.stdout.inode.number and stream.tell() < inode.size
