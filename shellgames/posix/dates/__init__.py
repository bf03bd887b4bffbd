"""Dates as GNU programs read and write them. An instant is a float of seconds since 1970."""

from shellgames.posix.dates.formatting import strftime
from shellgames.posix.dates.parsing import parse_date, parse_stamp
from shellgames.posix.dates.zones import local_zone

__all__ = ["local_zone", "parse_date", "parse_stamp", "strftime"]
