import logging
import os
from pathlib import Path

import pytest

from cluster.cli import OWN_PACKAGES
from cluster.ray_runtime import prepare_environment
from shellgames.errors import OperatorError

prepare_environment()  # Ray reads its settings when it is first imported

MIRROR = os.environ.get("SHELLGAMES_PERSONAS__MIRROR")
os.environ["SHELLGAMES_PERSONAS__MIRROR"] = "http://127.0.0.1:9"  # no test's farm builds an image

RAY_FOLDERS = {"actors", "cluster", "deploy", "evaluation"}


def pytest_sessionstart(session):
    """Tests run on the shipped personas' real images. The first run builds them."""
    is_nested = "PYTEST_CURRENT_TEST" in os.environ  # as in a namespace that reaches no mirror
    if not (is_nested or hasattr(session.config, "workerinput")):
        from shellgames.images.builder import build_all
        from shellgames.personas import load_persona, recipe_of, shipped_personas
        from shellgames.sandbox.choice import fetch_drivers

        left_out = {"gpu"} if session.config.option.markexpr == "not slow" else set()
        names = [name for name in ("web", *shipped_personas()) if name not in left_out]
        try:
            build_all([recipe_of(load_persona(name)) for name in names], MIRROR)
            fetch_drivers(MIRROR)
        except OperatorError as error:
            pytest.exit(f"The tests need the shipped personas' images, but {error}", 1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Make two lanes for `make test`. Several Rays that start at once starve each other."""
    for item in items:
        folder = item.path.relative_to(Path(__file__).parent).parts[0]
        item.add_marker(pytest.mark.xdist_group("ray" if folder in RAY_FOLDERS else "rest"))


@pytest.fixture(autouse=True)
def default_log_levels():
    """A command of the CLI that ran in this process has lowered them."""
    for package in OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.NOTSET)


@pytest.fixture
def clock(monkeypatch):
    from tests.support.clock import Clock

    moved = Clock()
    monkeypatch.setattr("time.time", moved.now)
    return moved


@pytest.fixture
async def shell():
    from tests.support.shell import open_shell

    visitor = await open_shell()
    yield visitor
    await visitor.close()


@pytest.fixture(scope="session")
def ray_cluster():
    """A head and a worker node, with this process as their driver."""
    from tests.support.cluster import two_nodes

    with two_nodes() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgresql():
    """A test that kills this server starts it again."""
    from tests.support.postgresql import PostgreSQLServer

    with PostgreSQLServer() as server:
        yield server


@pytest.fixture
async def decoy(tmp_path):
    from tests.support.gateway import local_farm

    async with local_farm(tmp_path / "data") as farm:
        yield farm
        assert not farm.events("shellgames.fault")
