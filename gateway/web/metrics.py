"""GET /metrics: the gateway's health for Prometheus. Readings are for an upstream to carry."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from starlette.responses import Response

from gateway import status
from gateway.config import Config
from gateway.store import Store
from gateway.web.route import Call, Refusal, Route

if TYPE_CHECKING:
    from prometheus_client import Metric

_Figure = tuple[str, str, tuple[str, ...], Mapping[Any, float]]
"""Its name, its help, its labels, and its values by those."""


async def metrics(call: Call) -> Response:
    """The gateway's health, in Prometheus's text format."""
    if not call.account.may_read(None):
        raise Refusal(403, "this needs a token for every source")
    runtime = call.runtime
    can_store, config = runtime.trouble is None, runtime.config
    text = await call.read(lambda store: _exposition(list(_figures(store, config, can_store))))
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


def _figures(store: Store, config: Config, can_store: bool) -> Iterator[_Figure]:
    report = status.of_gateway(store, config)
    inputs, upstreams, disk = report["inputs"], report["upstreams"], report["disk"]
    messages = {(name, what): count for name, counts in store.counts.all().items() for what, count in counts.items()}
    backlogs = {(each["name"], log): count for each in upstreams for log, count in each["backlog"].items()}
    alerts = Counter((each["rule"],) for each in report["alerts"])
    yield "storage_up", "Whether the database can be written.", (), {(): can_store}
    yield "input_up", "Whether the input can hear.", ("input",), _ups(inputs)
    yield "upstream_up", "Whether the upstream takes data.", ("upstream",), _ups(upstreams)
    yield "upstream_backlog", "Items that wait for the upstream.", ("upstream", "log"), backlogs
    yield "messages_total", "Messages, by what became of them.", ("input", "outcome"), messages
    yield "readings_total", "Readings stored.", (), {(): report["readings"]}
    yield "dead_letters", "Dead letters kept.", (), {(): report["dead_letters"]}
    yield "devices", "Rows in the device table.", (), {(): report["devices"]}
    yield "alerts_open", "Open alerts.", ("rule",), {("offline",): 0, **alerts}
    yield "database_bytes", "The size of the database.", (), {(): disk["database_bytes"]}
    yield "disk_free_bytes", "Room on the database's disk.", (), {(): disk["free_bytes"]}


def _ups(parts: list[dict[str, str]]) -> dict[tuple[str, ...], float]:
    return {(each["name"],): each["state"] == "up" for each in parts}


def _exposition(figures: list[_Figure]) -> bytes:
    from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    class Gateway:
        def collect(self) -> Iterator["Metric"]:
            for name, help_, labels, values in figures:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = kind(f"rimegate_{name}", help_, labels=labels)
                for label_values, value in values.items():
                    family.add_metric(label_values, value)
                yield family

    registry = CollectorRegistry()
    registry.register(Gateway())
    ProcessCollector(registry=registry)
    return generate_latest(registry)


ROUTES = [Route("GET", "/metrics", "viewer", metrics)]
