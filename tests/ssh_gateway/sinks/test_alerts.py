import contextlib
import re

from ssh_gateway.sinks.alerts import Alerts
from ssh_gateway.sinks.settings import AlertSettings, SinkSettings
from ssh_gateway.sinks.sinks import Sinks
from tests.support.receivers import web_receiver

ORIGIN = {"timestamp": "", "sensor": "edge", "src_ip": "192.0.2.1", "dst_ip": "192.0.2.2"}
BAIT = {"eventid": "shellgames.bait.read", "path": "/root/.my.cnf"}
TERMINAL = {"eventid": "cowrie.client.size"}
TYPED = {
    "eventid": "shellgames.command.typed",
    "keys": 9,
    "edits": 0,
    "gap_ms": 150,
    "jitter_ms": 60,
}


@contextlib.asynccontextmanager
async def alerts_of(farm):
    async with (
        web_receiver() as hook,
        Sinks(farm.gateway.log, SinkSettings(), AlertSettings(webhook=hook.url)),
    ):
        yield hook.taken


def watcher(**settings):
    sent = []
    alerts = Alerts(AlertSettings(**settings), sent.append)

    def visit(stay, *records):
        for record in records:
            alerts.observe(ORIGIN | {"session": stay, "stay": stay} | record)
        return [(body["alert"]["kind"], body["alert"]["stay"]) for body in sent]

    visit.sent = sent
    return visit


async def test_a_script_raises_nothing_and_a_typist_one_alert(decoy):
    async with alerts_of(decoy) as alerts:
        async with decoy.terminal(source="127.0.0.2") as script:
            for line in ("ls", "ls -la", "uname -a"):
                await script.run(line)
        async with decoy.terminal(source="127.0.0.3") as person:
            await person.run_by_hand("uname -a -r")
            await person.run("id")
    [body] = alerts
    alert = body["alert"]
    assert (alert["kind"], alert["src_ip"], alert["signs"]) == ("human", "127.0.0.3", ["typed"])
    assert f"shellgames show {decoy.events('cowrie.login.success')[1]['session']}" in body["text"]


async def test_bait_under_a_hostile_name_alerts_once_and_carries_no_markup(decoy):
    name = "/tmp/<!channel> @everyone `[x](y)`\x1b[2J"
    async with alerts_of(decoy) as alerts:
        await decoy.run(f"mv .my.cnf '{name}'; cat '{name}'; cat /home/deploy/.ssh/id_ed25519")
    [body] = alerts
    assert (body["alert"]["kind"], body["alert"]["path"]) == ("bait", name)
    assert re.match(r"Bait was read: `[\w/%]+`\. From", body["text"])


def test_a_flood_of_one_kind_is_held_back_and_hides_no_other(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: now)
    now = 0
    visit = watcher(per_minute=3)
    for number in range(10):
        visit(str(number), BAIT)
    assert visit("person", TERMINAL, TYPED) == [("bait", "0"), ("bait", "1"), ("human", "person")]
    now = 60
    assert visit("0", BAIT) == visit("1", BAIT) == visit("nobody")
    assert visit("9", BAIT)[-1] == ("bait", "9")
    assert visit.sent[-1]["alert"]["held_back"] == 8
    now = 3601
    assert visit("0", BAIT)[-1] == ("bait", "0")


def test_one_network_s_alerts_leave_room_for_another_s():
    visit = watcher(per_minute=4)
    for number in range(10):
        visit(str(number), BAIT | {"src_ip": f"203.0.113.{number}"})
    assert [stay for _, stay in visit("other", BAIT)] == ["0", "1", "other"]


def test_a_kind_can_be_turned_off():
    assert watcher(on=["Human"])("a", BAIT, TERMINAL, TYPED) == [("human", "a")]
