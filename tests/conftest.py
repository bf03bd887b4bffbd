import pytest

from cluster.ray_runtime import prepare_environment

prepare_environment()  # Ray reads its settings when it is first imported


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
