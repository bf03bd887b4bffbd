from shellgames.generation.demonstrations import Pool
from tests.support.farm import shellgames
from tests.support.scripted import ScriptedEndpoint


def test_a_model_explains_one_example_of_each_cluster(tmp_path):
    out = tmp_path / "set.json"
    with ScriptedEndpoint(lambda seen: {"reasoning": "Step by step."}) as endpoint:
        flags = ("--model", "openai:main", "--clusters", 5, "--out", out)
        result = shellgames("demonstrations", *flags, environment=endpoint.environment)
    assert result.returncode == 0, result.stderr
    reasonings = [each.reasoning for each in Pool.read(out).examples if each.reasoning]
    assert reasonings == ["Step by step."] * 5
