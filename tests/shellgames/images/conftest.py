import pytest

from shellgames.images import cache_directory
from shellgames.personas import rootfs_of
from tests.support.shell import image_of


@pytest.fixture(scope="session")
def rootfs():
    """The default persona's, from the user's cache."""
    return rootfs_of(image_of("web"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return cache_directory()
