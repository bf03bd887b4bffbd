"""POSIX mode, and the special builtins, which it and dash treat apart from the others."""

from typing import TYPE_CHECKING

from shellgames.shell.errors import Abandon, SpecialFailure

if TYPE_CHECKING:
    from shellgames.shell import Shell

SPECIAL_BUILTINS = {":", ".", "source", "break", "continue", "eval", "exec", "exit", "export"}
SPECIAL_BUILTINS |= {"readonly", "return", "set", "shift", "times", "trap", "unset"}
VARIABLE = "POSIXLY_CORRECT"


def switch(shell: "Shell", on: bool) -> None:
    if shell.dash or on == ("posix" in shell.options):
        return
    if on:
        shell.options.add("posix")
        shell.shopts |= {"expand_aliases", "inherit_errexit", "shift_verbose"}
        if shell.variables.get(VARIABLE) is None:
            shell.variables.set(VARIABLE, "y")
    else:
        shell.options.discard("posix")
        shell.shopts -= {"shift_verbose", *["expand_aliases"] * (not shell.interactive)}
        shell.variables.unset(VARIABLE)


def is_special(shell: "Shell", name: str) -> bool:
    if shell.dash:
        return name in SPECIAL_BUILTINS or name == "local"
    return name in SPECIAL_BUILTINS and "posix" in shell.options


def end_script(shell: "Shell", status: int) -> None:
    """Call after an error that only POSIX mode and dash make fatal."""
    if shell.dash:
        raise (Abandon if shell.at_prompt else SpecialFailure)(2)
    if "posix" in shell.options and not shell.interactive:
        raise SpecialFailure(status)
