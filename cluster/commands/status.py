"""`shellgames status`: what a running farm is doing."""

import argparse
import json
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from cluster import DEFAULT_DATA_DIR
from cluster.commands import Commands
from cluster.config import load_config
from cluster.control import ask
from shellgames.backends.settings import NO_MODEL
from shellgames.events import CommandInput, Fault, LoginFailed

PATIENCE_S = 10


def register(commands: Commands) -> None:
    parser = commands.add_parser("status", help="show what a running farm is doing")
    flag = parser.add_argument
    flag("--config", type=Path, metavar="FILE", help="the farm's, if it names the data directory")
    flag("--data-dir", type=Path, metavar="DIR", help=f"default: ./{DEFAULT_DATA_DIR}")
    flag("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=_status)


def _status(arguments: argparse.Namespace) -> int:
    status = ask(load_config(arguments).data_dir, "status", timeout_s=PATIENCE_S)
    if arguments.json:
        print(json.dumps(status, indent=2))
    else:
        for name, text in _rows(status).items():
            print(f"{name:<12}{text}")
    return 1 if status["problems"] else 0


def _rows(status: Mapping[str, Any]) -> dict[str, str]:
    figures, events = status["figures"], status["events"]
    state = f"NOT READY: {'; '.join(status['problems'])}" if status["problems"] else "ready"
    sizes = {
        "captured": "captures_bytes",
        "recorded": "recordings_bytes",
        "free": "disk_free_bytes",
    }
    troubles = {
        "store failing": figures["store_failing"],
        "internal faults": events[Fault.eventid],
        "events lost": figures["events_lost_total"],
        **{f"lost for {name}": sink["lost_total"] for name, sink in status["sinks"].items()},
        "connections refused": figures["connections_refused_total"],
        "session actors replaced": figures["session_actor_restarts_total"],
        "model replicas replaced": figures["model_replica_restarts_total"],
    }
    return {
        "state": f"{state}, up {timedelta(seconds=status['uptime_s'])}, pid {status['pid']}",
        "listening": ", ".join(status["listen"]),
        "monitoring": status["monitoring"] or "off",
        "ray": status["ray"],
        "sandbox": status["sandbox"],
        "model": _model(status["model"], figures),
        "now": "connections {connections:,}, channels {channels:,}, sessions {sessions:,} "
        "({sessions_queued:,} queued), session actors {session_actors:,}".format_map(figures),
        "so far": _counts(
            {
                "connections": figures["connections_total"],
                "logins": figures["logins_total"],
                "failed logins": events[LoginFailed.eventid],
                "commands": events[CommandInput.eventid],
            }
        ),
        "routes": _counts(status["programs"]),
        "cache": _counts(status["cache_lookups"]),
        "guard": _counts(status["guard_verdicts"]),
        "disk": ", ".join(f"{name} {figures[key] / 2**20:,.0f} MB" for name, key in sizes.items()),
        "trouble": _counts({name: count for name, count in troubles.items() if count}) or "none",
    }


def _model(spec: str, figures: Mapping[str, int]) -> str:
    if spec == NO_MODEL:
        return spec
    if not figures["model_ready"]:
        return f"{spec}, not serving: it is still loading, or the farm's log says why"
    return spec + (
        ": replicas {model_replicas}, running {model_requests_running}, "
        "queued {model_requests_queued}, tokens today {model_tokens_today:,}"
    ).format_map(figures)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
