"""What `/metrics` counts. No label holds anything that a person or a model wrote."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)

registry = CollectorRegistry()
ProcessCollector(registry=registry)

turns = Counter("mayirun_turns", "Turns that have ended.", ["state"], registry=registry)
errors = Counter("mayirun_errors", "Failed replies, lost nodes and bugs.", ["kind"], registry=registry)
queue_seconds = Histogram(
    "mayirun_queue_seconds",
    "How long replies waited for the model, and runs for a node and a worker.",
    ["queue"],
    buckets=_SECONDS,
    registry=registry,
)
run_seconds = Histogram(
    "mayirun_run_seconds", "How long runs took.", ["language", "state"], buckets=_SECONDS, registry=registry
)

for _kind in ("model", "node", "bug"):  # So that the first one shows as a rise.
    errors.labels(_kind)
