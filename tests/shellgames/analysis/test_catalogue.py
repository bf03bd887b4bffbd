import dataclasses
import re
from collections import defaultdict

from shellgames.events import CATALOGUE, EventsDropped, Fault
from shellgames.log_format import to_logged
from tests.support.catch import json_lines
from tests.support.farm import ROOT

COMMON = "eventid timestamp sensor session stay message protocol src_ip src_port dst_ip dst_port"


def documented_fields():
    rows = re.findall(
        r"^\| `(\w+\.[\w.-]+)` \|.*\|(.*)\|$", (ROOT / "docs/events.md").read_text(), re.M
    )
    return {
        eventid: {*re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", fields))}
        for eventid, fields in rows
    }


def logged_names(eventid, fields):
    return {*to_logged(eventid, {field.name: {} for field in fields})}


def test_the_manual_lists_every_event_with_its_fields():
    documented = {
        eventid: fields
        for eventid, fields in documented_fields().items()
        if eventid.startswith(("cowrie.", "shellgames."))
    }
    assert documented == {
        eventid: logged_names(eventid, dataclasses.fields(kind))
        for eventid, kind in CATALOGUE.items()
    }


def test_real_visitors_cause_every_event(visited):
    records = json_lines((visited / "events.jsonl").read_text())
    assert {record["eventid"] for record in records} == CATALOGUE.keys() - {
        Fault.eventid,
        EventsDropped.eventid,
    }  # a flood's: see test_records
    for record in records:
        fields = dataclasses.fields(CATALOGUE[record["eventid"]])
        required = logged_names(
            record["eventid"], [each for each in fields if each.default is dataclasses.MISSING]
        )
        assert required | {*COMMON.split()} <= record.keys()


def test_a_search_engine_meets_no_key_of_a_visitors_and_no_field_of_two_types(visited):
    types = defaultdict(set)

    def walk(path, value):
        if isinstance(value, list):
            for each in value:
                walk(path, each)
        else:
            types[path].add("number" if type(value) in (int, float) else type(value))
            for key, each in value.items() if isinstance(value, dict) else ():
                walk(f"{path}.{key}", each)

    walk("data", json_lines((visited / "events.jsonl").read_text()))
    assert [path for path in types if len(types[path]) > 1] == []
    assert {path for path in types if path.count(".") > 1} == {
        *("data.files.path", "data.files.change", "data.routes.name", "data.routes.route")
    }
    assert not {"data.program", "data.port", "data.process", "data.os"} & types.keys()  # Wazuh's
