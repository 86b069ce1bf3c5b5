"""`/metrics`, in Prometheus' text format."""

from collections import Counter
from collections.abc import Iterator

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from mayirun import metrics
from mayirun.web.auth.access import with_owners_key
from mayirun.web.context import services

routes = Blueprint("metrics", __name__)

USAGE = {
    "workers": ("mayirun_workers", "Python workers."),
    "max_workers": ("mayirun_max_workers", "The most workers that there may be."),
    "running": ("mayirun_runs_running", "Runs, installs and readings of files that are under way."),
    "queued": ("mayirun_runs_queued", "Runs that wait for a worker."),
}


class _PresentState(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = services().executor.status()
        for field, (name, meaning) in USAGE.items():
            totals: Counter[str] = Counter()
            for node in status.nodes:
                totals[node.address] += getattr(node.usage, field)
            yield _gauge(name, meaning, "node", totals)
        states = Counter(ready=0, checking=0, refused=0)
        states.update(node.state for node in status.nodes)
        yield _gauge("mayirun_nodes", "Machines that run code.", "state", states)
        yield GaugeMetricFamily("mayirun_runs_without_node", "Runs that wait for a node.", status.queued)


def _gauge(name: str, meaning: str, label: str, values: Counter[str]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


_present = CollectorRegistry()
_present.register(_PresentState())


@routes.get("/metrics")
@with_owners_key
def scrape() -> Response:
    text = generate_latest(metrics.registry) + generate_latest(_present)
    return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)
