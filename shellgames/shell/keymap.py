"""The functions, settings and default keys that `bind` lists."""

import functools
import re
import string

# Each name stands for a table of keys, or for those of its keys that have a prefix.
KEYMAPS = {"emacs": ("emacs", ""), "emacs-standard": ("emacs", ""), "vi-insert": ("vi-insert", "")}
KEYMAPS |= {"emacs-meta": ("emacs", r"\e"), "emacs-ctlx": ("emacs", r"\C-x")}
KEYMAPS |= dict.fromkeys(("vi", "vi-move", "vi-command"), ("vi", ""))
_KEY_NAMES = {"tab": r"\C-i", "ret": r"\C-m", "return": r"\C-m", "lfd": r"\C-j", "newline": r"\C-j"}
_KEY_NAMES |= {"esc": r"\e", "escape": r"\e", "del": r"\C-?", "rubout": r"\C-?"}
_KEY_NAMES |= {"spc": " ", "space": " "}
_KEY = re.compile(r"\\C-(.)|\\([0-7]{3})|\\?(.)", re.DOTALL)

_SETTINGS = """
bind-tty-special-chars=on blink-matching-paren=off byte-oriented=off colored-completion-prefix=off
colored-stats=off completion-ignore-case=off completion-map-case=off convert-meta=off
disable-completion=off echo-control-characters=on enable-active-region=on
enable-bracketed-paste=on enable-keypad=off enable-meta-key=on expand-tilde=off
history-preserve-point=off horizontal-scroll-mode=off input-meta=on mark-directories=on
mark-modified-lines=off mark-symlinked-directories=off match-hidden-files=on
menu-complete-display-prefix=off meta-flag=on output-meta=on page-completions=on
prefer-visible-bell=on print-completions-horizontally=off revert-all-at-newline=off
show-all-if-ambiguous=off show-all-if-unmodified=off show-mode-in-prompt=off
skip-completed-text=off visible-stats=off bell-style=audible comment-begin=#
completion-display-width=-1 completion-prefix-display-length=0 completion-query-items=100
editing-mode=emacs emacs-mode-string=@ history-size=500 keymap=emacs keyseq-timeout=500
vi-cmd-mode-string=(cmd) vi-ins-mode-string=(ins)
"""
SETTINGS = dict(each.split("=") for each in _SETTINGS.split())

# Each function that has keys, and then its keys.
_BOUND = r"""
abort \C-g \C-x\C-g \e\C-g
accept-line \C-j \C-m
backward-char \C-b \eOD \e[D
backward-delete-char \C-h \C-?
backward-kill-line \C-x\C-?
backward-kill-word \e\C-h \e\C-?
backward-word \e\e[D \e[1;3D \e[1;5D \e[5D \eb
beginning-of-history \e<
beginning-of-line \C-a \eOH \e[1~ \e[H
bracketed-paste-begin \e[200~
call-last-kbd-macro \C-xe
capitalize-word \ec
character-search \C-]
character-search-backward \e\C-]
clear-display \e\C-l
clear-screen \C-l
complete \C-i \e\e\000
complete-command \e!
complete-filename \e/
complete-hostname \e@
complete-into-braces \e{
complete-username \e~
complete-variable \e$
delete-char \C-d \e[3~
delete-horizontal-space \e\\
digit-argument \e- \e0 \e1 \e2 \e3 \e4 \e5 \e6 \e7 \e8 \e9
display-shell-version \C-x\C-v
downcase-word \el
dynamic-complete-history \e\C-i
edit-and-execute-command \C-x\C-e
end-kbd-macro \C-x)
end-of-history \e>
end-of-line \C-e \eOF \e[4~ \e[F
exchange-point-and-mark \C-x\C-x
forward-char \C-f \eOC \e[C
forward-search-history \C-s
forward-word \e\e[C \e[1;3C \e[1;5C \e[5C \ef
glob-complete-word \eg
glob-expand-word \C-x*
glob-list-expansions \C-xg
history-expand-line \e^
history-search-backward \e[5~
history-search-forward \e[6~
insert-comment \e#
insert-completions \e*
insert-last-argument \e. \e_
kill-line \C-k
kill-word \e[3;5~ \ed
next-history \C-n \eOB \e[B
non-incremental-forward-search-history \en
non-incremental-reverse-search-history \ep
operate-and-get-next \C-o
possible-command-completions \C-x!
possible-completions \e= \e?
possible-filename-completions \C-x/
possible-hostname-completions \C-x@
possible-username-completions \C-x~
possible-variable-completions \C-x$
previous-history \C-p \eOA \e[A
quoted-insert \C-q \C-v \e[2~
re-read-init-file \C-x\C-r
reverse-search-history \C-r
revert-line \e\C-r \er
set-mark \C-@ \e<space>
shell-backward-word \e\C-b
shell-expand-line \e\C-e
shell-forward-word \e\C-f
shell-kill-word \e\C-d
shell-transpose-words \e\C-t
spell-correct-word \C-xs
start-kbd-macro \C-x(
tilde-expand \e&
transpose-chars \C-t
transpose-words \et
undo \C-x\C-u \C-_
unix-line-discard \C-u
unix-word-rubout \C-w
upcase-word \eu
yank \C-y
yank-last-arg \e. \e_
yank-nth-arg \e\C-y
yank-pop \ey
"""
_VI_COMMAND = r"""
abort \C-g
accept-line \C-j \C-m
backward-char \C-h \eOD \e[D h
backward-word \e[1;3D \e[1;5D
beginning-of-line \eOH \e[H 0
clear-screen \C-l
delete-char \e[3~
end-of-line \eOF \e[F $
forward-char \eOC \e[C <space> l
forward-search-history \C-s
forward-word \e[1;3C \e[1;5C
history-search-backward \e[5~
history-search-forward \e[6~
insert-comment #
kill-line \C-k
kill-word \e[3;5~
next-history \C-n \eOB \e[B + j
overwrite-mode \e[2~
previous-history \C-p \eOA \e[A - k
quoted-insert \C-q \C-v
reverse-search-history \C-r
revert-line U
transpose-chars \C-t
unix-line-discard \C-u
vi-append-eol A
vi-append-mode a
vi-arg-digit 1 2 3 4 5 6 7 8 9
vi-change-case ~
vi-change-char r
vi-change-to C c
vi-char-search , ; F T f t
vi-column |
vi-delete x
vi-delete-to D d
vi-edit-and-execute-command v
vi-end-word E e
vi-eof-maybe \C-d
vi-fetch-history G
vi-first-print ^
vi-goto-mark `
vi-insert-beg I
vi-insertion-mode i
vi-match %
vi-next-word W w
vi-prev-word B b
vi-put P p
vi-redo .
vi-replace R
vi-rubout X
vi-search / ?
vi-search-again N n
vi-set-mark m
vi-subst S s
vi-tilde-expand &
vi-undo \C-_ u
vi-unix-word-rubout \C-w
vi-yank-arg _
vi-yank-to Y y
yank \C-y
"""
_VI_INSERT = r"""
accept-line \C-j \C-m
backward-char \eOD \e[D
backward-delete-char \C-h \C-?
backward-word \e[1;3D \e[1;5D
beginning-of-line \eOH \e[H
bracketed-paste-begin \e[200~
complete \C-i
delete-char \e[3~
end-of-line \eOF \e[F
forward-char \eOC \e[C
forward-search-history \C-s
forward-word \e[1;3C \e[1;5C
history-search-backward \e[5~
history-search-forward \e[6~
kill-word \e[3;5~
menu-complete \C-n
menu-complete-backward \C-p
next-history \eOB \e[B
overwrite-mode \e[2~
previous-history \eOA \e[A
quoted-insert \C-v
reverse-search-history \C-r
self-insert \C-a \C-b \C-c \C-e \C-f \C-g \C-k \C-l \C-o \C-q \C-x \C-z \C-\\ \C-] \C-^
transpose-chars \C-t
unix-line-discard \C-u
vi-eof-maybe \C-d
vi-movement-mode \e\000
vi-undo \C-_
vi-unix-word-rubout \C-w
yank \C-y
"""
_UNBOUND = """
alias-expand-line arrow-key-prefix backward-byte copy-backward-word copy-forward-word
copy-region-as-kill dabbrev-expand delete-char-or-list dump-functions dump-macros dump-variables
emacs-editing-mode fetch-history forward-backward-delete-char forward-byte
history-and-alias-expand-line history-substring-search-backward history-substring-search-forward
kill-region kill-whole-line magic-space menu-complete menu-complete-backward next-screen-line
non-incremental-forward-search-history-again non-incremental-reverse-search-history-again
old-menu-complete overwrite-mode previous-screen-line print-last-kbd-macro redraw-current-line
shell-backward-kill-word skip-csi-sequence tab-insert tty-status universal-argument
unix-filename-rubout vi-append-eol vi-append-mode vi-arg-digit vi-bWord vi-back-to-indent
vi-backward-bigword vi-backward-word vi-bword vi-change-case vi-change-char vi-change-to
vi-char-search vi-column vi-complete vi-delete vi-delete-to vi-eWord vi-edit-and-execute-command
vi-editing-mode vi-end-bigword vi-end-word vi-eof-maybe vi-eword vi-fWord vi-fetch-history
vi-first-print vi-forward-bigword vi-forward-word vi-fword vi-goto-mark vi-insert-beg
vi-insertion-mode vi-match vi-movement-mode vi-next-word vi-overstrike vi-overstrike-delete
vi-prev-word vi-put vi-redo vi-replace vi-rubout vi-search vi-search-again vi-set-mark vi-subst
vi-tilde-expand vi-undo vi-unix-word-rubout vi-yank-arg vi-yank-pop vi-yank-to
"""
_TABLES = {"emacs": _BOUND, "vi": _VI_COMMAND, "vi-insert": _VI_INSERT}
_IN_EMACS = [row.split()[0] for row in _BOUND.strip().splitlines()]
FUNCTIONS = sorted([*_IN_EMACS, *_UNBOUND.split(), "do-lowercase-version", "self-insert"])


def key_named(name: str) -> str:
    """Turn a name such as `Control-o`, `Meta-z` or `TAB` into a sequence."""
    *modifiers, last = name.split("-")
    key, kinds = _KEY_NAMES.get(last.lower(), last[:1] or "-"), {m[:1].lower() for m in modifiers}
    if "m" in kinds and len(key) == 1:
        return f"\\{ord(key) & 0x7F | 0x80:o}"
    return rf"\C-{key.lower()}" if "c" in kinds else key


def key_order(sequence: str) -> list[int]:
    """Return the bytes of a sequence, in whose order keys are listed."""
    return [
        ord(key[1].upper()[0]) ^ 0x40
        if key[1]
        else int(key[2], 8)
        if key[2]
        else 0x1B
        if key[0] == r"\e"
        else ord(key[3])
        for key in _KEY.finditer(sequence)
    ]


@functools.cache
def default_keys(keymap: str) -> dict[str, str]:
    """Return the function of each key sequence."""
    rows = map(str.split, _TABLES[keymap].strip().splitlines())
    bound = {key.replace("<space>", " "): name for name, *keys in rows for key in keys}
    if keymap == "vi":
        return bound
    capitals = [prefix + letter for prefix in (r"\C-x", r"\e") for letter in string.ascii_uppercase]
    capitals.remove(r"\eO")  # it starts the sequences of the arrow keys
    plain = ["\\" * (each in '"\\') + each for each in map(chr, range(32, 127))]
    plain += [f"\\{code:o}" for code in range(128, 256)]
    return (
        bound
        | dict.fromkeys(capitals if keymap == "emacs" else (), "do-lowercase-version")
        | dict.fromkeys(plain, "self-insert")
    )
