"""Dates as GNU programs read and write them. An instant is a float of seconds since 1970."""

from shellgames.dates.formatting import strftime
from shellgames.dates.parsing import parse_date, parse_stamp
from shellgames.dates.zones import local_zone

__all__ = ["local_zone", "parse_date", "parse_stamp", "strftime"]
