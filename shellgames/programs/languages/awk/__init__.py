"""awk as Debian has it, which is mawk 1.3.4. Its strings are bytes, held as Latin-1."""
