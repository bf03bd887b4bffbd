import dataclasses
import re

from shellgames.events import CATALOGUE, Fault
from tests.support.catch import json_lines
from tests.support.farm import ROOT

COMMON = "eventid timestamp sensor session stay message protocol src_ip src_port dst_ip dst_port"


def documented_fields():
    rows = re.findall(
        r"^\| `(\w+\.[\w.-]+)` \|.*\|(.*)\|$", (ROOT / "docs/catch.md").read_text(), re.M
    )
    return {
        eventid: {*re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", fields))}
        for eventid, fields in rows
    }


def test_the_manual_lists_every_event_with_its_fields():
    documented = {
        eventid: fields
        for eventid, fields in documented_fields().items()
        if eventid.startswith(("cowrie.", "shellgames."))
    }
    assert documented == {
        eventid: {field.name for field in dataclasses.fields(kind)}
        for eventid, kind in CATALOGUE.items()
    }


def test_real_visitors_cause_every_event(visited):
    records = json_lines((visited / "events.jsonl").read_text())
    assert {record["eventid"] for record in records} == CATALOGUE.keys() - {Fault.eventid}
    for record in records:
        fields = dataclasses.fields(CATALOGUE[record["eventid"]])
        required = {field.name for field in fields if field.default is dataclasses.MISSING}
        assert required | {*COMMON.split()} <= record.keys()
