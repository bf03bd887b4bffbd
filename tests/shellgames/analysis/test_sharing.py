"""Captured files, and indicators in other tools' formats."""

import gzip
import hashlib
import json
from pathlib import Path

import netaddr
import pytest
import stix2validator
from mmdb_writer import MMDBWriter

from shellgames import events
from shellgames.errors import OperatorError
from tests.support.catch import HOSTILE, is_inert, json_lines, listed, run, write_visit

MONERO = "4" + "A" * 94
SCRIPT = f"#!/usr/bin/env bash\nping 203.0.113.77\n./m --url=xmr.example:443 --user {MONERO}.rig\n"
MIPS = b"\x7fELF\1\1\1" + bytes(9) + b"\2\0\x08\0" + bytes(40) + b"UPX!"


def captured(data_dir, content, path):
    shasum = hashlib.sha256(content).hexdigest()
    (data_dir / "captures").mkdir(exist_ok=True)
    (data_dir / "captures" / shasum).write_bytes(content)
    return events.FileUploaded(Path(path).name, path, f"captures/{shasum}", shasum, False)


@pytest.fixture
def mined(tmp_path):
    pool = ["-o", "stratum+tcp://pool.example:3333", "-u", "WALLET"]
    files = {"/s": SCRIPT.encode(), "/m": MIPS, "/cut": MIPS[:9], "/z": gzip.compress(b"x" * 99)}
    uploads = [captured(tmp_path, content, path) for path, content in files.items()]
    write_visit(tmp_path, "a1", *uploads, events.BinaryRun("/m", pool, uploads[1].shasum))
    write_visit(tmp_path, "a2", uploads[0], at=99, src_ip="2001:db8::5")
    write_visit(tmp_path, "a3", user=None, at=199, src_ip="203.0.113.200")
    return tmp_path


def exported(data_dir, *flags):
    return run("export", "indicators", "--data-dir", data_dir, *flags)


def test_pools_wallets_and_addresses_come_from_arguments_and_scripts(mined):
    rows = json.loads(
        exported(
            mined, "--format", "json", *["--type", "pool", "--type", "wallet", "--type", "host"]
        )
    )
    assert {(row["type"], row["value"]) for row in rows} == {
        *(("pool", each) for each in ("stratum+tcp://pool.example:3333", "xmr.example:443")),
        *(("wallet", each) for each in ("WALLET", MONERO)),
        *(("host", each) for each in ("pool.example", "xmr.example", "203.0.113.77")),
    }


def test_files_are_described_and_matched(mined):
    (rules := mined / "yara").mkdir()
    (rules / "a.YAR").write_text('rule packed {\r\n strings: $a = "UPX!" condition: $a }')
    found = {
        each["path"]: each
        for each in json_lines(run("files", "--data-dir", mined, "--json", "--yara", rules))
    }
    assert {
        path: (each["type"], each["architecture"], each["yara"]) for path, each in found.items()
    } == {
        "/s": ("bash script", None, []),
        "/m": ("ELF 32-bit executable, UPX", "mipsel", ["packed"]),
        "/cut": ("ELF, damaged", None, []),
        "/z": ("gz", None, []),
    }
    assert (found["/s"]["sessions"], found["/s"]["size"]) == (["a1", "a2"], len(SCRIPT))
    assert found["/s"]["ssdeep"].startswith("3:")
    (rules / "b.yar").write_text("rule {")
    with pytest.raises(OperatorError, match=r"b\.yar is no valid YARA rule"):
        run("files", "--data-dir", mined, "--yara", rules)


def test_a_log_cannot_make_files_read_outside_the_captures(tmp_path):
    write_visit(tmp_path, "a1", events.FileUploaded("x", HOSTILE, "x", "../events.jsonl", False))
    assert json_lines(run("files", "--data-dir", tmp_path, "--json"))[0]["size"] is None
    assert is_inert(run("files", "--data-dir", tmp_path))


def test_stix_passes_its_validator_whatever_a_visitor_names(mined, visited):
    odd = [
        events.DownloadFailed(f"http://a.example/{each}", "")
        for each in ("'] OR [x", "\\", HOSTILE)
    ]
    write_visit(mined, "a4", *odd, events.NetworkAttempt("nc", f"{HOSTILE}.example"))
    text = exported(mined, "--data-dir", visited, "--format", "stix")
    result = stix2validator.validate_string(text)
    assert (result.is_valid, [*map(str, result.errors)]) == (True, [])
    patterns = [each.get("pattern") for each in json.loads(text)["objects"]]
    assert "[ipv6-addr:value = '2001:db8::5']" in patterns
    assert "[url:value = 'http://a.example/\\'] OR [x']" in patterns
    assert is_inert(text)


def test_misp_gets_one_event_with_its_own_types(mined):
    attributes = json.loads(exported(mined, "--format", "misp"))["Event"]["Attribute"]
    found = {(each["type"], each["value"]) for each in attributes}
    assert {("ip-src", "203.0.113.200"), ("hostname", "pool.example"), ("text", "WALLET")} <= found


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ("", "198.51.100.7 2001:db8::5 203.0.113.200"),
        ("--logged-in", "198.51.100.7 2001:db8::5"),
        ("--technique T1496", "198.51.100.7"),
        ("--type host --source 2001:db8::/32", "203.0.113.77 xmr.example"),
    ],
)
def test_a_block_list_is_filtered_by_type_and_behaviour(mined, flags, lines):
    write_visit(
        mined, "a2", events.NetworkAttempt("nc", "a.example\n0.0.0.0/0"), src_ip="2001:db8::5"
    )
    assert sorted(exported(mined, "--format", "blocklist", *flags.split()).split()) == lines.split()


def test_country_and_network_come_from_the_operators_files(mined):
    records = {
        "country": {"country": {"iso_code": "NZ"}},
        "asn": {"autonomous_system_number": 64500, "autonomous_system_organization": HOSTILE},
    }
    flags = []
    for name, record in records.items():
        writer = MMDBWriter()
        writer.insert_network(netaddr.IPSet(["198.51.100.0/24"]), record)
        writer.to_db_file(str(mined / f"{name}.mmdb"))
        flags += ["--geoip", mined / f"{name}.mmdb"]
    assert [(each["country"], each["asn"]) for each in listed(mined, *flags)] == [
        ("NZ", 64500),
        (None, None),
    ]
    shown = run("show", "a1", "--data-dir", mined, *flags)
    assert "(NZ AS64500" in shown and is_inert(shown)
    with pytest.raises(OperatorError, match="MaxMind's format"):
        listed(mined, "--geoip", mined / "events.jsonl")
