"""The names and defaults of the options of `set` and `shopt`."""

LETTERS = {
    "a": "allexport",
    "b": "notify",
    "e": "errexit",
    "f": "noglob",
    "h": "hashall",
    "k": "keyword",
    "m": "monitor",
    "n": "noexec",
    "p": "privileged",
    "t": "onecmd",
    "u": "nounset",
    "v": "verbose",
    "x": "xtrace",
    "B": "braceexpand",
    "C": "noclobber",
    "E": "errtrace",
    "H": "histexpand",
    "P": "physical",
    "T": "functrace",
}
_UNLETTERED = "emacs history ignoreeof interactive-comments nolog pipefail posix vi"
OPTIONS = sorted([*LETTERS.values(), *_UNLETTERED.split()])
DEFAULT_OPTIONS = frozenset({"braceexpand", "hashall", "interactive-comments"})
INTERACTIVE_OPTIONS = frozenset({"emacs", "histexpand", "history", "monitor"})
DASH_LETTERS = "aCefnuvxmbpIEV"
DASH_OPTIONS = {LETTERS[letter] for letter in "aCefnuvxmbp"} | {"emacs", "vi", "ignoreeof", "nolog"}
_DASH_ORDER = """errexit noglob ignoreeof interactive monitor noexec stdin xtrace verbose vi emacs
noclobber allexport notify nounset privileged nolog debug"""
DASH_LISTED = _DASH_ORDER.split()

# In the order in which bash lists them. A star marks those that are on by default.
_SHOPTS = """autocd assoc_expand_once cdable_vars cdspell checkhash checkjobs checkwinsize* cmdhist*
compat31 compat32 compat40 compat41 compat42 compat43 compat44 complete_fullquote* direxpand
dirspell dotglob execfail expand_aliases extdebug extglob extquote* failglob force_fignore*
globasciiranges* globskipdots* globstar gnu_errfmt histappend histreedit histverify hostcomplete*
huponexit inherit_errexit interactive_comments* lastpipe lithist localvar_inherit localvar_unset
login_shell mailwarn no_empty_cmd_completion nocaseglob nocasematch noexpand_translation nullglob
patsub_replacement* progcomp* progcomp_alias promptvars* restricted_shell shift_verbose sourcepath*
varredir_close xpg_echo"""
SHOPTS = _SHOPTS.replace("*", "").split()
DEFAULT_SHOPTS = frozenset(name[:-1] for name in _SHOPTS.split() if name.endswith("*"))
