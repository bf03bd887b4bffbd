"""Telling which files look as if they hold a secret. It errs towards saying that they do."""

import re

_NAMES = {
    "an environment file": r"(^|/)(\.env(rc|\.[^/]*)?|[^/]*\.env)$",
    "a key or key store": r"\.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|gpg|ovpn)$|(^|/)id_[a-z\d_]+$",
    "a store of credentials": r"(^|/)(\.(ssh|aws|kube|gnupg|docker)/|g?shadow-?$|kubeconfig$"
    r"|\.(netrc|pgpass|my\.cnf|npmrc|pypirc|htpasswd|git-credentials|vault-token)$"
    r"|(credentials|secrets?)(\.(json|ya?ml|toml|ini|xml|txt))?$)|\.tf(state|vars)",
    "a history of commands": r"(^|/)\.\w*_history$",
    "a database or an archive, which is not looked into": r"\.(sqlite3?|db|dump|zip|tar|t?gz|xz"
    r"|bz2|zst|7z|rar)$",
}
_WORD = rb"(pass(word|wd|phrase)?|secret|token|api[_-]?key|(access|private|secret)[_-]?key)"
_CONTENTS = {
    "holds a private key": rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY|PuTTY-User-Key-File"
    rb"|\A[\x07\x0b\x13](ssh-(rsa|dss|ed25519)|ecdsa-sha2-)",  # Dropbear's
    "holds an access token": rb"\b(A[KS]IA[A-Z\d]{16}|gh[pousr]_\w{30}|github_pat_\w{20}"
    rb"|glpat-[\w-]{20}|xox[abprs]-[\w-]{10}|[sr]k_live_\w{16}|sk-[\w-]{32}|AIza[\w-]{35}"
    rb"|hf_[A-Za-z]{30}|eyJ[\w-]{10,200}\.eyJ)",
    "holds a password in a URL": rb"://[^\s/:@]{0,64}:[^\s/@${<]{3,128}@",
    "holds a password hash": rb"(?m)\$(2[aby]|[1567y]|gy|apr1|argon2id?)\$[\w./$=,+]{20}"
    rb"|^[\w.-]{1,32}:[A-Za-z\d./]{13}:\d{1,10}:|grub\.pbkdf2\.sha512\.\d",
    # A quoted value anywhere, or a bare one that fills the rest of a settings line.
    "holds a password or key": rb"(?im)"
    + _WORD
    + rb"""(["']?[ \t]{0,40}(=>?|:)|["'],)[ \t]{0,40}"""
    rb"""["'][^\s"'${<]{6,200}["']|^[ \t]{0,40}(export |- )?[\w.-]{0,40}"""
    + _WORD
    + rb"[ \t]{0,40}[=:][ \t]{0,40}(?![A-Za-z_.]{1,200}[,;])[^\s\"'$(){}<\[]{6,200}[ \t\r]{0,40}$",
}


def secret_name(path: str) -> str | None:
    return next((why for why, name in _NAMES.items() if re.search(name, path.lower())), None)


def secret_content(content: bytes) -> str | None:
    text = content.replace(b"\0", b"").removeprefix(b"\xff\xfe").removeprefix(b"\xef\xbb\xbf")
    return next((why for why, sign in _CONTENTS.items() if re.search(sign, text)), None)
