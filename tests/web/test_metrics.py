import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.model import fence
from tests.support.server import TOKEN


def scrape(server, key=TOKEN):
    return httpx.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {key}"}, trust_env=False)


def test_turns_waits_runs_workers_and_errors_are_counted(server, owner, model):
    model.say(fence("print(1 / 0)"), "It failed.")
    owner.ask("Divide.")
    owner.approve()
    owner.sees("It failed.")
    owner.settled()
    model.close()
    owner.ask("Again.")
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(scrape(server).text)
        for sample in family.samples
    }
    expected = {
        ("mayirun_turns_total", "done"): 1,
        ("mayirun_turns_total", "failed"): 1,
        ("mayirun_errors_total", "model"): 1,
        ("mayirun_errors_total", "bug"): 0,
        ("mayirun_queue_seconds_count", "model"): 3,
        ("mayirun_queue_seconds_count", "worker"): 1,
        ("mayirun_run_seconds_count", "python", "failed"): 1,
        ("mayirun_nodes", "ready"): 1,
    }
    assert {key: values[key] for key in expected} == expected and values["mayirun_workers", "local"] >= 1


def test_only_the_owners_keys_read_them(server, owner, ada):
    keys = (owner.key(), ada.key(), "wrong")
    assert [scrape(server, key).status_code for key in keys] == [200, 403, 401]
    assert owner.get("/metrics").status_code == 401
