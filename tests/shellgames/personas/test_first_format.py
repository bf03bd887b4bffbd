"""A view over an image of format 1, which has no root file system, shows what it always showed.

The image is a few files of the web persona's, as release 0.1.0 dumped them. The expected values
are what that release read from it.
"""

import hashlib
import zlib
from pathlib import Path

from shellgames.memory.files import Files
from shellgames.memory.image import Image, rootfs_named_in
from shellgames.memory.inode import ROOT
from shellgames.memory.records import Record
from shellgames.memory.tree import Quota
from shellgames.personas import derive_decoy, open_view

DUMPED = zlib.compress(Path(__file__).with_name("image-format-1.txt").read_bytes())
SEED = bytes.fromhex("14bdd8e9f0ea4f77f9c5131f828514bf")
FILES = {
    "/usr/bin/ls": ("849de617c736", 1663687647),
    "/usr/bin/which.debianutils": ("8a3815405240", 1690587995),
    "/etc/pam.d/sshd": ("b81e846bfb88", 1777976816),
    "/etc/hostname": ("deade5684139", 1708342644),
    "/usr/share/doc/bash/changelog.gz": ("5f14d37a2674", 1778185982),
    "/boot/vmlinuz-6.1.0-50-cloud-amd64": ("36fe5ea49e48", 1783000242),
}


def test_its_name_files_and_times_are_unchanged():
    image = Image.load(DUMPED)
    assert image.digest.startswith("ea4fa8fb380c") and rootfs_named_in(DUMPED) == ""
    decoy = derive_decoy(b"s", "192.0.2.1", image.persona)._replace(hostname="web23", seed=SEED)
    memory = open_view(image, decoy, {"machine": Record.of({"first_seen": 1790000000})}, Quota())
    files = Files(memory.tree, ROOT)
    assert memory.machine.boot_time == 1786590011
    assert {
        path: (hashlib.md5(files.read(path)).hexdigest()[:12], int(files.stat(path).mtime))
        for path in FILES
    } == FILES
