"""Metrics that are read from the farm's parts when Prometheus asks."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from shellgames.backends.contract import Priority
from shellgames.backends.stats import PoolStats

# Only what is named here becomes public. A name that ends in `_total` is a counter.
MEANINGS = {
    "ready": "1 while `/readyz` says so.",
    "store_failing": "1 if the latest use of the store failed.",
    "connections": "Open connections.",
    "connections_before_login": "Open connections that have not logged in.",
    "connections_total": "Connections accepted.",
    "connections_refused_total": "Connections refused at a limit, or for a bad PROXY header.",
    "logins_total": "Logins that succeeded.",
    "channels": "Open shells, commands, file transfers and forwards.",
    "sessions": "Views that are in use.",
    "sessions_in_actors": "Sessions that hold a place in an actor.",
    "sessions_queued": "Sessions that wait for an actor.",
    "sessions_unsaved": "Sessions with changes that the store does not have yet.",
    "session_actors": "Session actors that are ready.",
    "session_actor_restarts_total": "Session actors that were replaced.",
    "events_lost_total": "Events that could not be written to the log.",
    "captures_bytes": "Size of the captured files.",
    "recordings_bytes": "Size of the terminal recordings.",
    "disk_free_bytes": "Room left on the data directory's disk.",
    "model_ready": "1 while a model serves.",
    "model_replicas": "Generator actors that are ready.",
    "model_replica_restarts_total": "Generator actors that were replaced.",
    "model_requests_running": "Requests that a model is working on.",
    "model_requests_queued": "Requests that wait for a model.",
    "model_tokens_today": "Tokens charged to the daily budget.",
}


def pool_figures(pool: PoolStats) -> dict[str, int]:
    return {
        "model_ready": int("generator" in pool.roles),
        "model_replicas": pool.replicas,
        "model_replica_restarts_total": pool.restarts,
        "model_requests_running": pool.running,
        "model_requests_queued": pool.waiting,
        "model_tokens_today": pool.tokens_today,
    }


def as_metrics(figures: Mapping[str, int], pool: PoolStats) -> Iterator[Metric]:
    for name, value in figures.items():
        family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        yield family(f"shellgames_{name}", MEANINGS[name], value)
    priorities = (each.name.lower() for each in Priority)
    no_tokens = {(each, part): 0 for each in priorities for part in ("prompt", "completion")}
    outcomes = {("generator", "ok"): 0} | pool.outcomes
    yield _pairs("tokens", "Tokens used.", ["priority", "part"], no_tokens | pool.tokens)
    yield _pairs("requests", "Attempts, by `ok` or the cause.", ["role", "outcome"], outcomes)


def _pairs(
    name: str, meaning: str, labels: list[str], counts: Mapping[tuple[str, str], int]
) -> Metric:
    family = CounterMetricFamily(f"shellgames_model_{name}", meaning, labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family
