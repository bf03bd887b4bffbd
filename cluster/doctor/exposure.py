"""Says who can reach the farm, and what the farm can reach."""

import contextlib
import os

import psutil

from cluster.doctor.findings import Finding, Findings, Subject
from shellgames.addresses import parse_address
from shellgames.backends.settings import kind_of
from ssh_gateway.sinks.settings import listed_sinks


def inbound(subject: Subject) -> Findings:
    config = subject.config
    if (monitoring := config.monitoring.endpoint) and not monitoring.address.is_loopback:
        where = config.monitoring.listen
        yield Finding("warn", f"the metrics on {where} need no login; keep visitors from them")
    if config.gateway.loopback_only:
        yield Finding("ok", "only this machine's users can log in")
        return
    yield Finding("ok", f"strangers can log in on {', '.join(config.gateway.listen)}")
    if os.geteuid() == 0:
        yield Finding("warn", "this is root; run `serve` as a user of its own")
    if config.sandbox.run_uploads:
        yield Finding("warn", "sandbox.run_uploads runs strangers' binaries on this kernel")
    if others := _other_listeners(subject.status["pid"] if subject.status else -1):
        fix = "let a firewall keep visitors from them, as deploy/nftables does"
        yield Finding("warn", f"also listening beyond loopback: {', '.join(others)}; {fix}")


def outbound(subject: Subject) -> Findings:
    config = subject.config
    if config.downloads.enabled:
        ports = ", ".join(map(str, config.downloads.ports)) or "none"
        yield Finding("warn", f"visitors can have public addresses fetched (ports {ports})")
    else:
        yield Finding("ok", "downloads are off")
    if any(kind_of(spec) == "openai" for spec in config.model.specs()):
        yield Finding("ok", "what visitors type is sent to the model's server")
    if named := [key for key, _ in listed_sinks(config.sinks, config.alerts).values()]:
        yield Finding("ok", f"what visitors do is sent to {', '.join(named)}")


def _other_listeners(farm_pid: int) -> list[str]:
    """Ray's ports are among them on a cluster. A wildcard one answers on every decoy's address."""
    found = {
        (each.laddr.port, _name_of(each.pid))
        for each in psutil.net_connections("tcp")
        if each.status == psutil.CONN_LISTEN and each.laddr and each.pid != farm_pid
        if not parse_address(each.laddr.ip).is_loopback
    }
    return [f"{port}{name}" for port, name in sorted(found)]


def _name_of(pid: int | None) -> str:
    with contextlib.suppress(psutil.Error):
        return f" {psutil.Process(pid).name()!a}" if pid else ""
    return ""
