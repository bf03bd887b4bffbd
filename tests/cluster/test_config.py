import pytest

from cluster.cli import build_parser
from cluster.config import Config, load_config
from shellgames.errors import OperatorError
from ssh_gateway.site.decoys import Decoys
from tests.support import config_reference
from tests.support.farm import ROOT

EXAMPLES = sorted((ROOT / "configs").iterdir())


def load(*flags):
    return load_config(build_parser().parse_args(["serve", *map(str, flags)]))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "farm.toml").write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_each_example_loads_and_is_listed(example):
    config = load("--config", example)
    assert config != Config()
    assert Decoys(config.personas).images
    assert f"configs/{example.name}" in config_reference.PAGE.read_text()


def test_the_reference_is_current():
    assert config_reference.PAGE.read_text() == config_reference.current_page(), "run `make docs`"


def test_flags_override_the_environment_which_overrides_the_file(saved, monkeypatch):
    path = saved('[model]\nspec = "openai:a"\n[limits]\ndisk_mb = 1\nfiles = 2000\n')
    monkeypatch.setenv("SHELLGAMES_MODEL__SPEC", "openai:b")
    monkeypatch.setenv("SHELLGAMES_LIMITS__DISK_MB", "7")
    config = load("--config", path, "--model", "none")
    assert (config.model.spec, config.limits.disk_mb, config.limits.files) == ("none", 7, 2000)


def test_a_file_from_windows_reads_the_same(saved):
    example = ROOT / "configs/farm.toml"
    windows = saved("\ufeff" + example.read_text().replace("\n", "\r\n"))
    assert load("--config", windows) == load("--config", example)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gateway]\nlisen = []", "unknown key 'gateway.lisen'; did you mean gateway.listen?"),
        ("[Model]\nspec = 'none'", "unknown key 'Model'; did you mean model?"),
        ("[limits]\ndisk_mb = 'much'", "limits.disk_mb: input should be a valid integer"),
        ("[model]\napi_key = 'sk-secret'", "unknown key 'model.api_key'"),
        ("version = 2", "version: input should be 1, not 2"),
        ("[gateway", "is not valid TOML"),
        ("data_dir = ''", "data_dir: is empty"),
        ("[gateway]\nuserdb = ' '", "gateway.userdb: is empty"),
        ("[sandbox]\nrootfs = ''", "sandbox.rootfs: is empty"),
        ("[generation]\ndemonstrations = ''", "generation.demonstrations: is empty"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_file_and_the_key(saved, text, message):
    with pytest.raises(OperatorError) as refusal:
        load("--config", path := saved(text))
    line = str(refusal.value)
    assert line.startswith(str(path))
    assert message in line
    assert "\n" not in line
    assert "sk-secret" not in line


def test_an_unset_variable_does_not_make_the_working_directory_the_data_directory(monkeypatch):
    with pytest.raises(OperatorError, match=r"^--data-dir: data_dir: is empty"):
        load("--data-dir", "")
    monkeypatch.setenv("SHELLGAMES_DATA_DIR", "")
    with pytest.raises(OperatorError, match=r"^the environment: data_dir: is empty"):
        load()


def test_a_tilde_is_the_home_directory(saved, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load("--config", saved("data_dir = '~/farm'")).data_dir == tmp_path / "farm"


def test_a_bad_flag_is_not_blamed_on_the_file(saved):
    with pytest.raises(OperatorError, match=r"^--sandbox: sandbox\.driver: .*'bubblewrap'"):
        load("--config", saved("[sandbox]\ndriver = 'none'"), "--sandbox", "jail")
