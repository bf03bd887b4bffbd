import datetime

import pytest

from shellgames.timeline.schedules import calendar_schedule, cron_schedule, span_s

FRIDAY = datetime.datetime(2026, 2, 27, 10, 7, 30, tzinfo=datetime.UTC).timestamp()


def next_time(schedule):
    return datetime.datetime.fromtimestamp(schedule.after(FRIDAY), datetime.UTC).strftime(
        "%m-%d %T"
    )


@pytest.mark.parametrize(
    ("fields", "due"),
    [
        ("*/5 * * * *", "02-27 10:10:00"),
        ("0 9 * * 7", "03-01 09:00:00"),
        ("0 9 * * mon-wed", "03-02 09:00:00"),
        ("0 9 15 * sat", "02-28 09:00:00"),  # either kind of day will do
        ("0 0 31 * *", "03-31 00:00:00"),
    ],
)
def test_cron_fields(fields, due):
    assert next_time(cron_schedule(fields.split())) == due


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("*:0/5", "02-27 10:10:00"),
        ("weekly", "03-02 00:00:00"),
        ("Sun *-*-* 03:10:00", "03-01 03:10:00"),
        ("*-*-* 6,18:00", "02-27 18:00:00"),
        ("Mon..Fri *:*:0/20", "02-27 10:07:40"),
    ],
)
def test_calendar_events(text, due):
    assert next_time(calendar_schedule(text)) == due


def test_a_day_that_never_comes_is_never_due():
    assert cron_schedule(["0", "0", "30", "2", "*"]).after(FRIDAY) is None


def test_spans():
    assert [span_s(each) for each in ("1h 30min", "10", "500ms", "soon", "")] == [
        5400,
        10,
        0.5,
        None,
        None,
    ]
