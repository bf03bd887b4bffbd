"""`shellgames doctor`: check a configuration against this machine."""

import argparse
import logging
import os

from cluster.commands import Commands
from cluster.commands.status import PATIENCE_S
from cluster.config import FLAG_KEYS, Config, add_config_flags, load_config
from cluster.control import ask
from cluster.doctor.findings import Check, Finding, Findings, Subject
from cluster.ray_runtime import prepare_environment
from shellgames.errors import OperatorError


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "doctor", help="check the model, the sandbox, the ports and what is exposed"
    )
    add_config_flags(parser)
    parser.set_defaults(run=_doctor)


def _doctor(arguments: argparse.Namespace) -> int:
    subject = _subject(arguments)
    prepare_environment(embedded=subject.config.ray.address is None)
    logging.disable(logging.WARNING)  # the findings say it
    failed = False
    for part, check in _checks().items():
        for level, text in _findings(check, subject):
            print(f"{level:<6}{part:<10}{text}", flush=True)
            failed |= level == "FAIL"
    return int(failed)


def _subject(arguments: argparse.Namespace) -> Subject:
    """Take a running farm's own settings, unless others are given to be tried."""
    config = load_config(arguments)
    try:
        status = ask(config.data_dir, "status", timeout_s=PATIENCE_S)
    except OperatorError:
        return Subject(config, None)
    if any(getattr(arguments, flag) for flag in {"config", *FLAG_KEYS} - {"data_dir"}):
        return Subject(config, status)
    running = ask(config.data_dir, "config", timeout_s=PATIENCE_S)
    os.chdir(running["directory"])  # for its relative paths
    return Subject(Config.model_validate(running["config"]), status, is_running=True)


def _checks() -> dict[str, Check]:
    from cluster.doctor import exposure, models, parts

    return {
        "farm": parts.farm,
        "data": parts.data,
        "store": parts.store,
        "personas": parts.personas,
        "analysis": parts.analysis,
        "ports": parts.ports,
        "ray": parts.ray,
        "model": models.models,
        "sandbox": parts.sandbox,
        "inbound": exposure.inbound,
        "outbound": exposure.outbound,
    }


def _findings(check: Check, subject: Subject) -> Findings:
    try:
        yield from check(subject)
    except OperatorError as error:
        yield Finding("FAIL", str(error))
