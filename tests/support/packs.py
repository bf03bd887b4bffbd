"""Small packs, made by hand."""

import stat

from shellgames.images import Entry, PackWriter, cache
from shellgames.images.places import workplace


def add_pack(files, **about):
    """Put a pack with these files into the cache, and return its digest."""
    with workplace("test") as work:
        pack = PackWriter(work / "pack")
        entries = [
            Entry(path, stat.S_IFREG | 0o644, size=len(content), digest=pack.add_content(content))
            for path, content in files.items()
        ]
        pack.add_document("files/", entries)
        pack.add_document("about", {"architecture": "amd64", **about})
        return cache.add(pack.finish())
