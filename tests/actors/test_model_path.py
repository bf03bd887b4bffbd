import contextlib
import pickle

import pytest
import ray

from actors import model_path
from actors.model_path import PREDICTOR_FILE, ModelPath
from actors.speculation import ACTOR_NAME, KEPT_LESSONS, SharedSpeculation
from shellgames.backends.settings import ModelSettings
from shellgames.generation.settings import GenerationSettings
from shellgames.speculation.predictor import Lesson
from tests.support.generation import Stage, lookups, repeats_the_command
from tests.support.models import until
from tests.support.scripted import ScriptedEndpoint


@pytest.fixture
def endpoint(ray_cluster, monkeypatch):
    monkeypatch.setattr(model_path, "WATCH_S", 0.1)
    with ScriptedEndpoint(repeats_the_command) as endpoint:
        for name, value in endpoint.environment.items():
            monkeypatch.setenv(name, value)
        yield endpoint


def is_running():
    return ACTOR_NAME in ray.util.list_named_actors()


@contextlib.asynccontextmanager
async def started(endpoint, data_dir, spec="openai:main"):
    path = await ModelPath.start(ModelSettings(spec=spec), GenerationSettings(), data_dir)
    stage = Stage(endpoint, pickle.loads(pickle.dumps(path.make_route)))
    stage.path = path
    try:
        yield stage
    finally:
        for visitor in stage.visitors:
            await visitor.close()
        await path.close()
        await until(lambda: not is_running())


async def think(shell, line):
    shown = await shell.run(line)
    await shell.route.settle()
    return shown


async def test_guesses_hit_until_the_state_changes_and_learning_outlasts_a_restart(
    endpoint, tmp_path
):
    async with started(endpoint, tmp_path) as stage:
        shell = await stage.visit()
        await think(shell, "id\nnginx -t\nid\nnginx -t\necho '# old' >> /etc/nginx/nginx.conf")
        await think(shell, "id")
        asked_ahead = len(stage.questions)
        assert await shell.run("nginx -t") == "ran nginx -t\n"
        assert lookups(shell)[2:] == ["hit"]
        assert [each["command"] for each in stage.questions[:asked_ahead]].count("nginx -t") == 2
        assert "nginx -t" not in [each["command"] for each in stage.questions[asked_ahead:]]
        await shell.run("echo '# new' >> /etc/nginx/nginx.conf; nginx -t")
        assert lookups(shell)[-1] == "miss"
        for _ in range(3):
            await shell.run("uname\ntc rare")
        other = await stage.visit(host="192.0.2.99")
        await other.execute("tc rare")
        assert lookups(other)[0] in ("farm", "joined", "hit")
        assert [each["command"] for each in stage.questions].count("tc rare") == 1
    assert (tmp_path / PREDICTOR_FILE).stat().st_mode & 0o777 == 0o600
    async with started(endpoint, tmp_path) as stage:
        shell = await stage.visit()
        await shell.run("tc other")  # until a visitor has needed the model, nothing is guessed
        await think(shell, "uname")
        await shell.run("tc rare")
        assert lookups(shell) == ["miss", "hit"]


async def test_it_picks_up_a_later_model_and_outlasts_the_shared_actor(endpoint, tmp_path):
    (tmp_path / PREDICTOR_FILE).write_text("damaged")
    async with started(endpoint, tmp_path, "none") as stage:
        shell = await stage.visit()
        assert "ran nginx" not in await think(shell, "nginx -T")
        assert not is_running()
        await stage.path.pool.swap("openai:main")
        assert await shell.run("nginx -t") == "ran nginx -t\n"
        await until(is_running)
        lost = ray.get_actor(ACTOR_NAME)
        ray.kill(lost)
        assert await shell.run("nginx -T") == "ran nginx -T\n"
        await until(lambda: is_running() and ray.get_actor(ACTOR_NAME) != lost)


async def test_a_replica_gets_what_it_missed_or_else_the_whole_predictor():
    shared, lesson = SharedSpeculation(), Lesson((), (), "ls", "", "")
    first = await shared.exchange([], None)
    assert first.predictor
    await shared.exchange([lesson], None)
    assert (await shared.exchange([lesson], first.mark))[1:] == (None, [lesson, lesson])
    await shared.exchange([lesson] * KEPT_LESSONS, None)
    assert (await shared.exchange([], first.mark)).predictor == await shared.dump()
