"""Metrics that are read from the farm's parts when Prometheus asks."""

from collections.abc import Iterator, Mapping
from typing import Any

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
    "sessions_memory_bytes": "Memory that the loaded sessions are counted to take.",
    "sessions_unloaded_for_memory_total": "Sessions that were unloaded to make room.",
    "session_actors": "Session actors that are ready.",
    "session_actor_restarts_total": "Session actors that were replaced.",
    "events_lost_total": "Events that could not be written to the log.",
    "events_dropped_total": "Events that were only counted, since their source was past a limit.",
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
SINK_MEANINGS = {
    "sent_total": "Messages that a sink took.",
    "lost_total": "Messages that never reached a sink.",
    "waiting_bytes": "Size of the messages that wait for a sink.",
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
        yield family(name, MEANINGS[name], [], {(): value})
    priorities = (each.name.lower() for each in Priority)
    no_tokens = {(each, part): 0 for each in priorities for part in ("prompt", "completion")}
    tokens, ends = no_tokens | pool.tokens, {("generator", "ok"): 0} | pool.outcomes
    yield family("model_tokens_total", "Tokens used.", ["priority", "part"], tokens)
    yield family("model_requests_total", "Attempts, by how they ended.", ["role", "outcome"], ends)


def sink_metrics(sinks: Mapping[str, Mapping[str, int]]) -> Iterator[Metric]:
    for name, meaning in SINK_MEANINGS.items():
        values = {(sink,): figures[name] for sink, figures in sinks.items()}
        yield family(f"sink_{name}", meaning, ["sink"], values)


def family(name: str, meaning: str, labels: list[str], values: Mapping[Any, int]) -> Metric:
    """The keys of `values` are tuples, with a value for each label."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"shellgames_{name}", meaning, labels=labels)
    for key, value in values.items():
        metric.add_metric(key, value)
    return metric
