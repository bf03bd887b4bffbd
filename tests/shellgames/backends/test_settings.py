import os

import pytest

from shellgames.backends.environment import openai_access
from shellgames.backends.factory import check_models
from shellgames.backends.settings import ModelSettings, parse_spec
from shellgames.errors import OperatorError


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        (" None\r", "none"),
        ("LOCAL", "local"),
        ("OpenAI: llama3:8B ", "openai:llama3:8B"),
        ("local:org/model", "local:org/model"),
        ("local:m.GGUF", f"local:{os.getcwd()}/m.GGUF"),
        ("local:~/m", f"local:{os.path.expanduser('~')}/m"),
    ],
)
def test_a_spec_has_one_spelling(typed, spec):
    assert parse_spec(typed) == ModelSettings(spec=typed).spec == spec


@pytest.mark.parametrize("typed", ["", "gpt-4o", "openai", "vllm:", "none:x", "openai:a\x1b[2J"])
def test_a_bad_spec_is_told_the_choices(typed):
    with pytest.raises(OperatorError, match="use none, local"):
        parse_spec(typed)


def test_a_missing_key_is_noticed_for_any_role_that_will_be_loaded():
    with pytest.raises(OperatorError, match="OPENAI_API_KEY is not set"):
        check_models(ModelSettings(spec="local", fallback="openai:x"), {})
    check_models(ModelSettings(spec="none", guard="openai:x"), {})


def test_line_ends_from_an_environment_file_are_dropped():
    environment = {"OPENAI_API_KEY": "sk-1\r", "OPENAI_BASE_URL": "http://[::1]:80/v1\r"}
    assert openai_access("openai:x", ModelSettings(), environment) == ("http://[::1]:80/v1", "sk-1")


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://x", "http://", "http://x:port", "http://u:secret@x/v1"]
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(OperatorError, match="OPENAI_BASE_URL") as refusal:
        openai_access("openai:x", ModelSettings(), {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": url})
    assert "secret" not in str(refusal.value)


def test_a_server_must_be_known_and_have_its_key():
    with pytest.raises(ValueError, match="unknown server"):
        ModelSettings(guard="openai@near:x")
    servers = {"near": {"url": "http://127.0.0.1:1/v1", "key_variable": "pasted_secret"}}
    with pytest.raises(OperatorError, match=r"servers\.near\.key_variable") as refusal:
        check_models(ModelSettings(spec="openai@near:x", servers=servers), {"OPENAI_API_KEY": "k"})
    assert "secret" not in str(refusal.value)
