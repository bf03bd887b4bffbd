"""Dates that depend on the present, which a recording cannot hold, checked against GNU date."""

import os
import shutil
import subprocess
import time

import pytest

from shellgames.posix.dates import local_zone, parse_date, strftime

PHRASES = (
    *("", "now", "today", "yesterday", "tomorrow 5pm", "monday", "next friday", "last sun 1:02"),
    *("this week", "third tuesday", "3 days ago", "-2 hours", "1 month ago", "next year", "1230"),
    *("Mar 3", "3 march", "12/25", "10 min ago 2 weeks", "noon", "2 days hence", "12:00 PST"),
)


def gnu_date(*arguments, zone):
    environ = {"TZ": zone, "LC_ALL": "C", "PATH": os.defpath}
    return subprocess.run(["date", *arguments], env=environ, capture_output=True, text=True).stdout


@pytest.mark.skipif(
    not shutil.which("date") or "GNU" not in gnu_date("--version", zone=""),
    reason="needs GNU date to compare with",
)
@pytest.mark.parametrize("zone", ["UTC0", "JST-9"])
def test_relative_dates_mean_what_they_do_to_gnu_date(zone):
    for phrase in PHRASES:
        before = parse_date(phrase, time.time(), local_zone({"TZ": zone}))
        real = gnu_date("-d", phrase, "+%s", zone=zone)
        after = parse_date(phrase, time.time(), local_zone({"TZ": zone}))
        if real:
            assert before - 1.1 <= int(real) <= after, phrase
        else:
            assert before is None, phrase


@pytest.mark.parametrize("zone", ["/etc/passwd", "../../../etc/localtime", "AAA99", "A" * 9999])
def test_a_zone_that_is_a_path_or_nonsense_keeps_universal_time(zone):
    assert strftime("%F %T %z", 0, local_zone({"TZ": zone})) == "1970-01-01 00:00:00 +0000"


@pytest.mark.parametrize("text", ["9" * 900, "9" * 99 + " years", "@" + "9" * 400, "1 day " * 999])
def test_a_date_out_of_all_range_is_not_a_date(text):
    assert parse_date(text, 0) is None
