"""Kinds of text: its encoding, its line ends, and what it is written in."""

import codecs
import json
import posixpath
import re
from typing import NamedTuple

_LONG_LINE = 300
_SEARCHED_CHARACTERS = 4096
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f\x7f]")
_SHELL = "text/x-shellscript"
_INTERPRETERS = {  # {} stands for the kind of text
    r"(env )?bash": ("Bourne-Again shell script, {} executable", _SHELL),
    r"sh": ("POSIX shell script, {} executable", _SHELL),
    r"(env )?python[\d.]*": ("Python script, {} executable", "text/x-script.python"),
    r"(env )?perl": ("Perl script text executable", "text/x-perl"),
    r"(env )?ruby": ("Ruby script, {} executable", "text/x-ruby"),
    r"(env )?node": ("Node.js script executable, {}", "application/javascript"),
    r"(env )?php": ("PHP script, {} executable", "text/x-php"),
    r"ash": ("Neil Brown's ash script, {} executable", _SHELL),
    r"ksh": ("Korn shell script, {} executable", _SHELL),
    r"csh": ("C shell script, {} executable", _SHELL),
    r"tcsh": ("Tenex C shell script, {} executable", _SHELL),
    r"(env )?lua": ("Lua script, {} executable", "text/x-lua"),
    r"(env )?tcl": ("Tcl script, {} executable", "text/x-tcl"),
    r"make": ("makefile script, {}", "text/x-makefile"),
    r"gawk": ("GNU awk script, {} executable", "text/x-gawk"),
    r"awk": ("awk script, {} executable", "text/x-awk"),
    r"(env )?zsh": ("Paul Falstad's zsh script, {} executable", _SHELL),
}
_LANGUAGES = {
    r"\Assh-rsa ": ("OpenSSH RSA public key", "text/plain"),
    r"\Assh-ed25519 ": ("OpenSSH ED25519 public key", "text/plain"),
    r"\Aecdsa-sha2-": ("OpenSSH ECDSA public key", "text/plain"),
    r"\A-----BEGIN OPENSSH PRIVATE KEY": ("OpenSSH private key", "text/plain"),
    r"\A-----BEGIN RSA PRIVATE KEY": ("PEM RSA private key", "text/plain"),
    r"\A-----BEGIN CERTIFICATE-": ("PEM certificate", "text/plain"),
    r"\A-----BEGIN CERTIFICATE REQ": ("PEM certificate request", "text/plain"),
    r"\A-----BEGIN EC PRIVATE KEY": ("PEM EC private key", "text/plain"),
    r"\A-----BEGIN DSA PRIVATE KEY": ("PEM DSA private key", "text/plain"),
    r"\Assh-dss ": ("OpenSSH DSA public key", "text/plain"),
    r"\A-----BEGIN PGP PUBLIC KEY BLOCK": ("PGP public key block", "application/pgp-keys"),
    r"\A-----BEGIN PGP MESSAGE": ("PGP message", "application/pgp-encrypted"),
    r"\A-----BEGIN PGP SIGNATURE": ("PGP signature", "application/pgp-signature"),
    r"\A(<\?xml (?s:.*))?<svg": ("SVG Scalable Vector Graphics image", "image/svg+xml"),
    r"\A\{\\rtf1\\ansi": ("Rich Text Format data, version 1, ANSI", "text/rtf"),
    r"(?i)\A@echo off": ("DOS batch file, {}", "text/x-msdos-batch"),
    r"\AFrom: ": ("news or mail, {}", "message/rfc822"),
    r"\A(Received|Return-Path):": ("SMTP mail, {}", "message/rfc822"),
    r"\A<\?php": ("PHP script, {}", "text/x-php"),
    r"\A<\?xml version=.1\.1": ("XML 1.1 document, {}", "text/xml"),
    r"\A<\?xml ": ("XML 1.0 document, {}", "text/xml"),
    r"(?i)<(!doctype html|html|head|title|script|table|a href=)[ >\"]": (
        "HTML document, {}",
        "text/html",
    ),
    r"^#include\b.*\n(?s:.*)^(class|namespace|template|using namespace) ": (
        "C++ source, {}",
        "text/x-c++",
    ),
    r"^#include\b|^(struct|extern|union) \w|^int main ?\(|^#ifn?def (?s:.*)^#endif": (
        "C source, {}",
        "text/x-c",
    ),
    r"^package [\w:]+;$": ("Perl5 module source, {}", "text/plain"),
    r"^require ['\"](?s:.*)^(module|class|def) ": ("Ruby script, {}", "text/x-ruby"),
    r'\A"""|^try:$(?s:.*)^except.*:$': ("Python script, {} executable", "text/x-script.python"),
    r"\A(\.\\\"|\.[A-Za-z]{2} )": ("troff or preprocessor input, {}", "text/troff"),
    r"\\documentclass": ("LaTeX 2e document, {}", "text/x-tex"),
    r"^import [\w.]+;$": ("Java source, {}", "text/x-java"),
    r"^[ \t]{0,50}def \w+\(.*\):$|^from [\w.]+ import |^class \w+(\(.*\))?:$": (
        "Python script, {} executable",
        "text/x-script.python",
    ),
    r"^--- .*\n\+\+\+ .*\n@@": ("unified diff output, {}", "text/x-diff"),
    r"\Adiff ": ("diff output, {}", "text/x-diff"),
    r"^(CFLAGS|LDFLAGS|VPATH|all:|\.PRECIOUS)": ("makefile script, {}", "text/x-makefile"),
}


class Kind(NamedTuple):
    description: str
    mime: str = "application/octet-stream"
    charset: str = "binary"


def decoded(data: bytes) -> tuple[str, Kind] | None:
    """Return the text and its encoding, or None if it is binary."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        order = "little" if data[0] == 0xFF else "big"
        wide = Kind(
            f"Unicode text, UTF-16, {order}-endian text", "text/plain", f"utf-16{order[0]}e"
        )
        return data.decode("utf-16", "replace"), wide
    if _BINARY.search(data):
        return None
    if data.isascii():
        return data.decode(), Kind("ASCII text", "text/plain", "us-ascii")
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(data)
    except UnicodeDecodeError:
        if re.search(rb"[\x80-\x9f]", data):
            return data.decode("latin-1"), Kind(
                "Non-ISO extended-ASCII text", "text/plain", "unknown-8bit"
            )
        return data.decode("latin-1"), Kind("ISO-8859 text", "text/plain", "iso-8859-1")
    mark = " (with BOM)" if text.startswith("\ufeff") else ""
    return text, Kind(f"Unicode text, UTF-8{mark} text", "text/plain", "utf-8")


def describe_text(text: str, plain: Kind) -> Kind:
    if _is_json(text):
        return Kind("JSON text data", "application/json", plain.charset)
    if len(lines := text.split("\n", 2)) > 2 and all(map(_is_json, lines[:2])):
        return Kind("New Line Delimited JSON text data", "application/x-ndjson", plain.charset)
    commas = {re.sub('"[^"]*"', "", line).count(",") for line in text.split("\n")[:-1][:10]}
    if text.count("\n") > 2 and len(commas) == 1 and 0 not in commas:
        return Kind("CSV text", "text/csv", plain.charset)
    template, mime = _language(text[:_SEARCHED_CHARACTERS])
    if "{}" in template:
        template = plain.description.join(template.rsplit("{}", 1)) + _remarks(text)
    return Kind(template, mime, plain.charset)


def describe_script(start: bytes) -> Kind | None:
    """Describe a script that has binary data after it, as an installer does."""
    template, mime = _language(start[:200].decode("latin-1")) if start[:2] == b"#!" else ("", "")
    if ", {} executable" not in template:
        return None
    return Kind(template.replace(", {}", "") + " (binary data)", mime)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _language(text: str) -> tuple[str, str]:
    if shebang := re.match(r"#![ \t]*(\S.*)", text):
        command = " ".join(shebang[1].split())
        path, _, arguments = command.partition(" ")
        is_usual = re.fullmatch(r"(/usr(/local)?)?/bin/[^/]+", path) and text[shebang.end() :]
        for pattern, kind in _INTERPRETERS.items() if is_usual else ():
            if re.match(rf"{pattern}\b", f"{posixpath.basename(path)} {arguments}"):
                return kind
        return f"a {command.removeprefix('/usr/bin/env ')} script, {{}} executable", "text/plain"
    found = (kind for pattern, kind in _LANGUAGES.items() if re.search(pattern, text, re.M))
    return next(found, ("{}", "text/plain"))


def _remarks(text: str) -> str:
    longest = max(map(len, re.split("[\r\n]", text)))
    pairs = text.count("\r\n")
    counts = {"CRLF": pairs, "CR": text.count("\r") - pairs, "LF": text.count("\n") - pairs}
    counts["NEL"] = text.count("\x85")
    ends = ", ".join(name for name, count in counts.items() if count)
    remarks = {
        f"very long lines ({longest})": longest > _LONG_LINE,
        f"{ends or 'no'} line terminators": ends != "LF",
        "escape sequences": "\x1b" in text,
        "overstriking": "\b" in text,
    }
    return "".join(f", with {remark}" for remark, holds in remarks.items() if holds)
