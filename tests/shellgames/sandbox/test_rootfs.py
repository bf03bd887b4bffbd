"""The build's own steps. A script stands in for debootstrap, which takes minutes."""

import os

import pytest

from shellgames.sandbox import rootfs
from shellgames.settings import OperatorError

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="building needs root")

DEBOOTSTRAP = """#!/bin/sh
cd "$4" && mkdir -p var/cache/apt var/lib/apt/lists var/log etc/apt || exit
echo "$2" > asked; echo builder > etc/hostname
test "$5" != broken
"""


@pytest.fixture(autouse=True)
def _debootstrap(tmp_path, monkeypatch):
    (tmp_path / "debootstrap").write_text(DEBOOTSTRAP)
    (tmp_path / "debootstrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


def test_a_build_that_fails_leaves_the_last_good_one(tmp_path):
    target = tmp_path / "root"
    rootfs.build(target, ["nano"], None)
    assert "nano" in (target / "asked").read_text()
    assert not (target / "etc/hostname").exists()
    with pytest.raises(OperatorError, match="--mirror"):
        rootfs.build(target, ["vim"], "broken")
    assert rootfs.built_packages(target) == {"nano", *rootfs.REQUIRED}


def test_a_directory_with_other_files_is_not_replaced(tmp_path):
    with pytest.raises(OperatorError, match="holds other files"):
        rootfs.build(tmp_path, [], None)
    assert (tmp_path / "debootstrap").exists()
