import pytest

from tests.support.gateway import local_farm


@pytest.fixture
async def decoy(tmp_path):
    async with local_farm(tmp_path / "data") as farm:
        yield farm
        assert not farm.events("shellgames.fault")
