"""The `printf` command's formatting, and C's conversions of numbers."""

import decimal
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from shellgames.posix import escapes
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode, encode

FIELD_BYTES = 16 << 20  # the widest width
PRECISION_DIGITS = 10_000
_MANTISSA_BITS = 64  # of x86's long double, in which printf(1) calculates
_EXPONENT_LIMIT = 4932
_EXACT = decimal.Context(prec=20_000)
_DIRECTIVE = re.compile(
    rb"%([-+ #0']*)(\*|\d*)(?:\.(\*|\d*))?[hjlLtz]*(?:\(([^)]{0,256})\))?(.?)", re.DOTALL
)
_INTEGER = re.compile(r"\s*([-+]?)(0[xX][0-9a-fA-F]{1,99}|0[0-7]{0,99}|[0-9]{1,99})")
_FLOAT = re.compile(
    r"\s*([-+]?(?:(?:\d{1,999}\.?\d{0,999}|\.\d{1,999})(?:e[-+]?\d{1,9})?|inf(?:inity)?|nan))",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Dialect:
    """What differs between bash's, dash's and GNU's `printf`."""

    format_escapes: re.Pattern[bytes]
    argument_escapes: re.Pattern[bytes]
    bad_number: Callable[[str, bool], str]  # from the argument, and whether it began as a number
    out_of_range: Callable[[str], str]
    bad_directive: Callable[[str, str], str]  # from the directive and its last character
    quote: Callable[[str], str] | None = None  # %q
    format_time: Callable[[str, int], str] | None = None  # %(...)T
    store_count: Callable[[str, int], None] | None = None  # %n


@dataclass
class Printf:
    """One run of the command. After `pieces`, `complaints` holds what belongs on stderr."""

    dialect: Dialect
    arguments: Sequence[str]
    complaints: list[str] = field(default_factory=list)
    failed: bool = False
    used: int = 0
    _stopped: bool = False
    _written: int = 0

    def pieces(self, template: str) -> Iterator[bytes]:
        """Yield the output, using the template again for as long as arguments are left."""
        for piece in self._pieces(encode(template)):
            self._written += len(piece)
            yield piece

    def _pieces(self, raw: bytes) -> Iterator[bytes]:
        while True:
            position = 0
            for directive in _DIRECTIVE.finditer(raw):
                yield self._unescape(raw[position : directive.start()], self.dialect.format_escapes)
                if not self._stopped:
                    yield self._convert(directive)
                if self._stopped:
                    return
                position = directive.end()
            yield self._unescape(raw[position:], self.dialect.format_escapes)
            if self._stopped or not 0 < self.used < len(self.arguments):
                return

    def _unescape(self, data: bytes, dialect: re.Pattern[bytes]) -> bytes:
        if b"\\" in data:
            data, self._stopped = escapes.unescape(data, dialect)
        return data

    def _convert(self, directive: re.Match[bytes]) -> bytes:
        if directive[0] == b"%%":
            return b"%"
        flags, kind = directive[1].decode(), decode(directive[5])
        width = self._size(directive[2])
        if width < 0:
            flags, width = flags + "-", -width
        precision = None if directive[3] is None else self._size(directive[3])
        if precision is not None and precision < 0:
            precision = None
        if kind and kind in "diouxX":
            return format_integer(
                self._integer(kind in "di"), flags, width, precision, kind
            ).encode()
        if kind and kind in "aAeEfFgG":
            return format_float(self._float(), flags, width, precision, kind).encode()
        if kind == "n" and self.dialect.store_count:
            self.dialect.store_count(self._next(), self._written)
            return b""
        if kind == "Q" and self.dialect.quote:  # whose precision applies before the quoting
            data = encode(self.dialect.quote(self._next()[:precision]))
            return data.ljust(width) if "-" in flags else data.rjust(width)
        text = self._text(kind, directive[4])
        if text is None:
            self._complain(self.dialect.bad_directive(decode(directive[0]), kind))
            self._stopped = True
            return b""
        data = text[:precision]
        return data.ljust(width) if "-" in flags else data.rjust(width)

    def _text(self, kind: str, time_format: bytes | None) -> bytes | None:
        dialect = self.dialect
        if kind == "T" and time_format is not None and dialect.format_time:
            moment = self._integer(signed=True) if self.used < len(self.arguments) else -1
            return encode(dialect.format_time(decode(time_format), moment))
        if kind == "s":
            return encode(self._next())
        if kind == "c":
            return encode(self._next()[:1])[:1] or b"\0"
        if kind == "b":
            return self._unescape(encode(self._next()), dialect.argument_escapes)
        if kind == "q" and dialect.quote:
            return encode(dialect.quote(self._next()))
        return None

    def _next(self) -> str:
        self.used += 1
        return self.arguments[self.used - 1] if self.used <= len(self.arguments) else ""

    def _size(self, given: bytes) -> int:
        size = self._integer(signed=True) if given == b"*" else int(given[:18] or 0)
        if abs(size) > FIELD_BYTES:
            raise Killed
        return size

    def _complain(self, message: str) -> None:
        self.complaints.append(message)
        self.failed = True

    def _number(self, text: str, form: re.Pattern[str]) -> re.Match[str] | None:
        match = form.match(text)
        if text and (match is None or match.end() < len(text)):
            self._complain(self.dialect.bad_number(text, match is not None))
        return match

    def _integer(self, signed: bool) -> int:
        text = self._next()
        if text.startswith(("'", '"')):
            return _character_code(text[1:2])
        if not (match := self._number(text, _INTEGER)):
            return 0
        digits = match[2].lower()
        value = int(match[1] + digits, 16 if "x" in digits else 8 if digits[0] == "0" else 10)
        low, high = (-(1 << 63), (1 << 63) - 1) if signed else (1 - (1 << 64), (1 << 64) - 1)
        if not low <= value <= high:
            self.complaints.append(self.dialect.out_of_range(text))
            value = low if signed and value < low else high
        return value if signed else value % (1 << 64)

    def _float(self) -> decimal.Decimal:
        upcoming = self.arguments[self.used] if self.used < len(self.arguments) else ""
        if upcoming.startswith(("'", '"', "0x", "0X")):
            return decimal.Decimal(self._integer(signed=True))
        match = self._number(self._next(), _FLOAT)
        return _long_double(match[1] if match else "0")


def _character_code(character: str) -> int:
    code = ord(character) if character else 0
    return code - 0xDC00 if 0xDC80 <= code <= 0xDCFF else code


@functools.lru_cache(maxsize=64)
def _long_double(text: str) -> decimal.Decimal:
    """Return the exact value of the long double that is nearest to a number."""
    number = decimal.Decimal(text)
    if not number.is_finite() or not number:
        return number
    if abs(number.adjusted()) > _EXPONENT_LIMIT:
        return decimal.Decimal("inf" if number.adjusted() > 0 else 0).copy_sign(number)
    exact = abs(Fraction(number))
    scale = Fraction(2) ** (_MANTISSA_BITS - _binary_exponent(exact))
    nearest = round(exact * scale) / scale
    return _EXACT.divide(nearest.numerator, nearest.denominator).copy_sign(number)


def _binary_exponent(size: Fraction) -> int:
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    return exponent + (size >= Fraction(2) ** exponent)


def _hexadecimal(size: decimal.Decimal) -> str:
    if not size:
        return "0x0p+0"
    exponent = _binary_exponent(Fraction(size))
    digits = f"{int(Fraction(size) * Fraction(2) ** (_MANTISSA_BITS - exponent)):x}"
    return f"0x{digits[0]}.{digits[1:]}".rstrip("0").rstrip(".") + f"p{exponent - 4:+d}"


def format_integer(value: int, flags: str, width: int, precision: int | None, kind: str) -> str:
    """Convert as C's `%d`, `%i`, `%u`, `%o`, `%x` or `%X` does."""
    digits = format(abs(value), kind if kind in "oxX" else "d")
    if precision is not None:
        digits = digits.zfill(precision) if value or precision else ""
        flags = flags.replace("0", "")
    prefix = _sign(value < 0, flags) if kind in "di" else ""
    if "#" in flags and kind in "xX" and value:
        prefix = "0" + kind
    elif "#" in flags and kind == "o" and not digits.startswith("0"):
        prefix = "0"
    return _pad(prefix, digits, flags, width)


def format_float(
    value: decimal.Decimal | float, flags: str, width: int, precision: int | None, kind: str
) -> str:
    """Convert as C's `%f`, `%e`, `%g` or `%La` does, in either letter case."""
    number = decimal.Decimal(value)
    precision = 6 if precision is None else precision
    if precision > PRECISION_DIGITS:
        raise Killed
    size = number.copy_abs()
    if not number.is_finite():
        digits, flags = "nan" if number.is_nan() else "inf", flags.replace("0", "")
    elif kind in "fF":
        digits = f"{size:.{precision}f}" + "." * ("#" in flags and not precision)
    elif kind in "aA":
        digits = _hexadecimal(size)
    elif kind in "eE":
        digits = _scientific(size, precision)
    else:
        digits = _general(size, precision or 1, keep_zeros="#" in flags)
    digits = digits.upper() if kind.isupper() else digits
    return _pad(_sign(number.is_signed(), flags), digits, flags, width)


def _scientific(size: decimal.Decimal, precision: int) -> str:
    mantissa, exponent = f"{size or 0.0:.{precision}e}".split("e")
    return f"{mantissa}e{int(exponent):+03d}"


def _general(size: decimal.Decimal, precision: int, keep_zeros: bool) -> str:
    digits, mark, exponent = _scientific(size, precision - 1).partition("e")
    if -4 <= int(exponent) < precision:
        digits, mark, exponent = f"{size:.{precision - 1 - int(exponent)}f}", "", ""
    if "." in digits and not keep_zeros:
        digits = digits.rstrip("0").rstrip(".")
    return digits + mark + exponent


def _sign(negative: bool, flags: str) -> str:
    return "-" if negative else "+" if "+" in flags else " " if " " in flags else ""


def _pad(prefix: str, digits: str, flags: str, width: int) -> str:
    if "-" in flags:
        return (prefix + digits).ljust(width)
    if "0" in flags:
        return prefix + digits.rjust(width - len(prefix), "0")
    return (prefix + digits).rjust(width)
