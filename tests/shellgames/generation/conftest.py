import pytest

from tests.support.generation import staged


@pytest.fixture
async def stage():
    async with staged() as stage:
        yield stage
