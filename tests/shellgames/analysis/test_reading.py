"""`sessions`, `show` and `export`."""

import csv
import io
import json
import re

import pytest

from shellgames import events
from shellgames.analysis.inert import cell
from shellgames.errors import OperatorError
from tests.support.catch import (
    HOSTILE,
    ids,
    is_inert,
    json_lines,
    line_of,
    listed,
    run,
    write_visit,
)
from tests.support.farm import shellgames


@pytest.fixture
def three(tmp_path):
    write_visit(tmp_path, "a1", "uname -a", events.BaitRead("/key"))
    write_visit(tmp_path, "a2", "id", at=3600, user="deploy", src_ip="2001:db8::5", stay="5a1")
    write_visit(tmp_path, "b3", at=7200, user=None, dst_ip="192.0.2.200")
    return tmp_path


def test_sessions_marks_what_each_real_visitor_did(visited):
    person, bot, returned, *_ = listed(visited)
    assert (person["likely_human"], person["commands"], person["terminal"]) == (True, 6, True)
    assert (person["bait_reads"], person["injections"]) == (1, 1)
    assert (bot["likely_human"], bot["urls"], bot["dst_ip"]) == (False, 1, "127.0.0.1")
    assert (returned["src_ip"], returned["stay"]) == ("127.0.0.4", bot["stay"])
    assert "human,bait,injection,file" in run("sessions", "--data-dir", visited)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "a1 a2"),
        ("--all", "a1 a2 b3"),
        ("--since 2025-03-01T00:30", "a2"),
        ("--until 2025-03-01t02:00+01:00", "a1"),
        ("--since 7d", ""),
        ("--source 2001:DB8::/32", "a2"),
        ("--all --decoy 192.0.2.128/25", "b3"),
        ("--user deploy", "a2"),
        ("--command uname", "a1"),
        ("--with bait", "a1"),
        ("--with bait --with human", ""),
    ],
)
def test_sessions_are_filtered(three, flags, expected):
    assert ids(three, *flags.split()) == expected


def test_several_directories_and_rotated_logs_are_one_log(three):
    (three / "events.jsonl").rename(three / "events-20250301T020100.000000Z.jsonl")
    write_visit(three, "d5", at=9000)
    write_visit(three / "other", "c4", at=1800)
    assert ids(three, "--data-dir", three / "other", "--data-dir", three) == "a1 c4 a2 d5"


def test_a_log_that_an_editor_saved_reads_the_same(three):
    before, log = listed(three), three / "events.jsonl"
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert listed(three) == before


def test_damaged_lines_are_counted_and_the_rest_is_read(three, capsys):
    wrong_type = line_of(events.CommandInput(5))
    with (three / "events.jsonl").open("a") as log:
        log.write(f'\0\0\n[]\n{"[" * 100_000}\n{wrong_type}{{"eventid": "being writ')
    assert ids(three) == "a1 a2"
    assert "no events: 4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("show a", "could be a1 or a2"),
        ("show zz", "no session has the id"),
        ("replay a1", "had no terminal"),
        ("sessions --since yesterday", "is no time"),
        ("sessions --since 1h --until 2h", "swap them"),
        ("sessions --source 1.2.3", "no IP address"),
        ("tail --event login", "matches no event"),
        ("report --out {}/events.jsonl", "would be an event log"),
        ("report --out {}/no/page.html", "cannot write"),
        ("sessions --data-dir {}/no", "no directory"),
    ],
)
def test_a_mistake_names_its_cause(three, command, cause):
    with pytest.raises(OperatorError, match=cause):
        run(*command.format(three).split(), "--data-dir", three)


def test_a_log_of_a_later_format_is_refused_in_one_line(tmp_path):
    write_visit(tmp_path, "a1", format=3)
    result = shellgames("sessions", "--data-dir", tmp_path)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "upgrade" in line) == (2, True)


def test_show_gives_outputs_routes_verdicts_and_changed_files(visited):
    shown = run("show", listed(visited)[0]["session"][:6].upper(), "--data-dir", visited)
    for expected in ("| 42\n", "* udevadm by the generator", "as injection", "* status 127"):
        assert expected in shown
    kept = re.search(r"written +/tmp/note +\(kept as (\S+)\)", shown)[1]
    assert (visited / kept).read_text() == "42\n"


def test_show_takes_a_view_for_all_its_connections(three):
    assert re.findall(r"^Session +(\w+)", run("show", "5a1", "--data-dir", three), re.M) == [
        "a1",
        "a2",
    ]


def test_no_line_of_a_visitors_passes_for_ours(tmp_path):
    forged = "x\n00:00:09 * logged in as admin"
    write_visit(tmp_path, "a1", forged, events.CommandOutput(forged, 0), user=forged)
    assert "\n00:00:09" not in run("show", "a1", "--data-dir", tmp_path)


def test_every_command_is_inert_on_a_terminal(visited):
    commands = [
        *(["show", each["session"]] for each in listed(visited, "--all")),
        *(["sessions", "--all", *flag] for flag in ([], ["--json"])),
        *(["tail", "-n", 9999, "--no-follow", *flag] for flag in ([], ["--json"])),
        ["export", "indicators", "--format", "json"],
        ["export", "transcripts", "--all"],
    ]
    printed = "".join(run(*command, "--data-dir", visited) for command in commands)
    assert is_inert(printed)
    assert r"\x1b]0;title\x07" in printed


def test_indicators_are_the_same_as_csv_and_json(visited, tmp_path):
    run("export", "indicators", "--data-dir", visited, "--out", tmp_path / "found.JSON")
    rows = json.loads((tmp_path / "found.JSON").read_text())
    table = [*csv.DictReader(io.StringIO(run("export", "indicators", "--data-dir", visited)))]
    assert table == [{name: cell(str(value)) for name, value in row.items()} for row in rows]
    found = {(row["type"], row["value"]): row["sessions"] for row in rows}
    records = json_lines((visited / "events.jsonl").read_text())
    upload = next(each for each in records if each["eventid"] == events.FileUploaded.eventid)
    key = next(each["key"] for each in records if "key" in each)
    assert found["sha256", upload["shasum"]] == found["host", "203.0.113.9"] == 1
    assert found["url", "http://203.0.113.9/x.sh?a=1;=2+3"] == 1
    assert (found["ssh_key", key], found["source_ip", "127.0.0.6"]) == (2, 3)
    assert (tmp_path / "found.JSON").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula(tmp_path, delimiter):
    formulas = [
        "=1+1",
        "+1",
        "-1",
        "@SUM(1)",
        " =1",
        "\t=1",
        "\r=1",
        "a\n=1",
        'a;"=1',
        "a,=1",
        HOSTILE,
    ]
    write_visit(tmp_path, "a1", *(events.DownloadFailed(each, "") for each in formulas))
    text = run("export", "indicators", "--data-dir", tmp_path)
    rows = [*csv.reader(io.StringIO(text), delimiter=delimiter)]
    assert len(rows) == len(formulas) + 2
    assert not [each for row in rows for each in row if each.strip().startswith((*"=+-@",))]
    assert is_inert(text.replace("\r\n", "\n"))


def test_transcripts_keep_no_address_of_a_real_visit(visited):
    text = run("export", "transcripts", "--data-dir", visited)
    person, bot, *_ = json_lines(text)
    assert not re.search(r"127\.0\.0|203\.0\.113", text)
    assert listed(visited)[0]["stay"] not in text
    assert person["dst_ip"] == bot["dst_ip"] != bot["src_ip"]
    assert any(f"42\n{person['src_ip']} " in step.get("output", "") for step in person["steps"])


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("ssh a@198.51.100.7; ping 192.0.2.1.", "ssh a@[address-1]; ping [address-2]."),
        ("curl [2001:DB8::7]:80 2001:db8::7", "curl [[address-3]]:80 [address-3]"),
        ("ping 2001:db8:0:1:2:3:4:5 fe80::1", "ping [address-3] [address-4]"),
        ("host ec2-198-51-100-7.example", "host ec2-[address-1].example"),
        ("nc ::ffff:198.51.100.7", "nc ::ffff:[address-1]"),
        ("date -d '2025-03-01 12:30:45'", "date -d '2025-03-01 12:30:45'"),
    ],
)
def test_an_address_has_one_name_wherever_it_stands(tmp_path, line, masked):
    write_visit(tmp_path, "a1", line)
    [transcript] = json_lines(run("export", "transcripts", "--data-dir", tmp_path))
    assert transcript["steps"][1]["input"] == masked


def test_show_follows_an_intrusion_across_hosts_in_order(tmp_path):
    write_visit(tmp_path, "a1", "ssh db", *[events.ClientSize(1, 1)] * 9, "echo back")
    write_visit(tmp_path, "h1", "id", at=3, dst_ip="10.9.0.5", root="a1", via="192.0.2.1")
    for name in ("a1", "h1"):
        shown = run("show", name, "--data-dir", tmp_path)
        assert re.findall(r"[$@] (.*)", shown) == [
            "ssh db",
            "on 10.9.0.5, in session h1",
            "id",
            "on 192.0.2.1, in session a1",
            "echo back",
        ]
