"""Checks that a farm's parts work, by trying each as `serve` would."""

import asyncio
import os
import resource
import shutil

from cluster import images, ray_runtime
from cluster.doctor.findings import Finding, Findings, Subject
from cluster.monitoring import endpoints
from shellgames.addresses import parse_listen
from shellgames.analysis.files import yara_scanner
from shellgames.analysis.geography import Geography
from shellgames.analysis.techniques import Rules
from shellgames.errors import OperatorError
from shellgames.images import find
from shellgames.images.pack import Pack
from shellgames.model_route.factory import load_examples
from shellgames.sandbox.choice import choose_driver, weaknesses
from ssh_gateway.downloads.destinations import is_this_machine
from ssh_gateway.gateway import SPARE_DESCRIPTORS, Gateway
from ssh_gateway.site.decoys import Decoys
from ssh_gateway.store.database import Database, StoreError
from ssh_gateway.store.opening import database_for


def farm(subject: Subject) -> Findings:
    if (status := subject.status) is None:
        yield Finding("ok", f"none is running in {subject.config.data_dir}")
    elif status["problems"]:
        yield Finding("FAIL", "; ".join(status["problems"]))
    else:
        yield Finding("ok", f"it runs as pid {status['pid']}, and is ready")


def data(subject: Subject) -> Findings:
    config = subject.config
    path, gateway = config.data_dir.absolute(), config.gateway
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise OperatorError(f"cannot write in {nearest}; choose another --data-dir")
    free_mb = shutil.disk_usage(nearest).free / 2**20
    yield Finding("ok", f"{path} can be written, with {free_mb:,.0f} MB free")
    most_mb = gateway.log_file_mb * (gateway.log_files + 1) + gateway.captures_mb
    most_mb += gateway.recordings_mb + (0 if config.store.postgresql else config.store.max_size_mb)
    if most_mb > free_mb:
        yield Finding("warn", f"the quotas allow {most_mb:,.0f} MB; lower them, or add room")
    mode = 0o700 if gateway.log_group is None else 0o750
    if nearest == path and path.stat().st_mode & 0o777 & ~mode:
        yield Finding("warn", f"other users may look into it; run `chmod {mode:o} {path}`")


def store(subject: Subject) -> Findings:
    config = subject.config
    if config.store.postgresql:
        asyncio.run(_query(database_for(config.store, config.data_dir)))
        yield Finding("ok", "PostgreSQL answers")


async def _query(database: Database) -> None:
    try:
        await database.transact(lambda transaction: transaction.execute("SELECT 1"))
    except StoreError as error:
        raise OperatorError(f"{error}; check store.postgresql and PGPASSWORD") from None
    finally:
        await database.close()


def personas(subject: Subject) -> Findings:
    decoys = Decoys(subject.config.personas, subject.config.site, images.routes_of(subject.config))
    load_examples(subject.config.generation)
    yield Finding("ok", f"{len(decoys.images)} loaded")
    kept = map(Pack, (subject.config.data_dir / images.KEPT).glob("*.pack"))
    kept_recipes = {pack.document("about").get("recipe") for pack in kept}
    for name, recipe in images.recipes_of(subject.config).items():
        if not find(recipe) and recipe.key not in kept_recipes:
            yield Finding("FAIL", f"{name} {images.RECOGNISABLE}; run `shellgames image build`")


def analysis(subject: Subject) -> Findings:
    config = subject.config
    (rules := Rules([config.data_dir])).check()
    Geography(config.analysis.geoip)
    yara_scanner(config.analysis.yara)
    yield Finding("ok", f"rules for {len(rules.by_id)} techniques")


def ports(subject: Subject) -> Findings:
    config, gateway = subject.config, subject.config.gateway
    if subject.status and subject.status["listen"] == [*gateway.listen]:
        yield Finding("ok", f"the farm listens on {', '.join(gateway.listen)}")
    else:
        Gateway.check(gateway)
        yield Finding("ok", f"free to listen on {', '.join(gateway.listen)}")
    if not subject.status:
        endpoints.check(config.monitoring)
    for block, _ in map(parse_listen, gateway.listen):
        if block.prefixlen and not is_this_machine(block[block.num_addresses // 2]):
            fix = f"run `ip route add local {block} dev lo`, unless a rule redirects it"
            yield Finding("warn", f"{block} is not routed to this machine; {fix}")
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files < (needed := gateway.max_connections + SPARE_DESCRIPTORS):
        fix = f"raise `ulimit -Hn` to {needed}"
        yield Finding("warn", f"{files} open files are too few for gateway.max_connections; {fix}")


def ray(subject: Subject) -> Findings:
    settings = subject.config.ray
    ray_runtime.check(settings)
    yield Finding("ok", f"joins {settings.address}" if settings.address else "embedded")


def sandbox(subject: Subject) -> Findings:
    config = subject.config
    settings, exposed = config.sandbox, config.gateway.admits_strangers
    if settings.driver == "none":
        yield Finding("ok", "none")
    elif exposed and settings.driver == "auto":
        yield Finding("ok", "none, since strangers can log in and no driver is named")
    elif settings.ray_resource:
        yield Finding("warn", "not tried: it is on other nodes, where `serve` tries it")
    elif driver := asyncio.run(
        choose_driver(settings, exposed=exposed, mirror=config.personas.mirror)
    ):
        yield Finding("ok", f"{driver.name} starts")
        yield from (Finding("warn", each) for each in weaknesses(driver, exposed=exposed))
        if exposed and os.geteuid() and driver.name in ("gvisor", "bubblewrap"):
            yield Finding("warn", "it runs as the user who has Ray's token; set sandbox.socket")
    else:
        yield Finding("warn", "none works; run this with `--sandbox gvisor` to see why")
