"""How many terminal columns text takes."""

from wcwidth import wcwidth


def display_width(text: str, control: int = 0) -> int:
    """Add up single characters, as the C library does. Each control character counts `control`."""
    if text.isascii() and text.isprintable():
        return len(text)
    return sum(control if each < " " or (cells := wcwidth(each)) < 0 else cells for each in text)
