from pathlib import Path

import pytest

from tests.support.namespaces import run_isolated


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_a_farm_of_many_parts_outlasts_the_loss_of_each(postgresql, monkeypatch):
    monkeypatch.setenv("STORE", postgresql.new_database())
    run_isolated(Path(__file__).with_name("many_nodes.py"), "nft", "ss")
