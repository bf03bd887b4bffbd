"""The ways in which an image cannot be had."""

from shellgames.errors import OperatorError


class CannotBuildHere(OperatorError):
    """This machine lacks something that a build needs. An image from elsewhere would do."""


class MirrorUnreachable(CannotBuildHere):
    pass


class Untrusted(OperatorError):
    """What a mirror sent is not what Debian signed. The arguments are a URL and its fault."""

    def __str__(self) -> str:
        return f"{' '.join(self.args)}; try again later, or name another mirror with --mirror"


class NotImported(OperatorError):
    """Its argument is the name that an import gave."""

    def __str__(self) -> str:
        return (
            f"the imported image {self.args[0]} is not on this machine; "
            "import it again, or bring it here with `shellgames image load`"
        )
