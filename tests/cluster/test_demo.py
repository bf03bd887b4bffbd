import re

import pytest

from tests.support.farm import shellgames
from tests.support.generation import repeats_the_command
from tests.support.scripted import ScriptedEndpoint


@pytest.mark.slow
def test_the_second_visitor_meets_a_guess_where_the_first_met_the_model():
    with ScriptedEndpoint(repeats_the_command, 0.5) as endpoint:
        done = shellgames("demo", "--model", "openai:main", environment=endpoint.environment)
    assert done.returncode == 0, done.stderr
    _, first, second = done.stdout.split("A visitor logs in")
    assert first.count("the model answered") == 2
    assert "guessing: visudo -c -f /tmp/rule" in second
    assert "\nran visudo -c -f /tmp/rule\n" in second
    assert len(re.findall("cache hit|guess was still running", second)) == 2


def test_it_is_refused_without_a_model():
    done = shellgames("demo", "--model", "none")
    assert done.returncode and "needs a model" in done.stderr
