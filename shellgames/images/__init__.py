"""Real root file systems: building them from Debian's packages, keeping them, and reading them.

`builder` is not imported here, since a process that only reads needs none of its libraries.
"""

from shellgames.images.cache import find, open_rootfs
from shellgames.images.pack import Entry, PackWriter
from shellgames.images.places import cache_directory
from shellgames.images.recipes import Recipe
from shellgames.images.rootfs import RootFS

__all__ = ["Entry", "PackWriter", "Recipe", "RootFS", "cache_directory", "find", "open_rootfs"]
