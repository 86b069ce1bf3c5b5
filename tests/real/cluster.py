"""A head and two nodes, each with a network and a disk of its own. Run by scripts/test-cluster."""

import hashlib
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from mayirun.chat import states
from mayirun.cluster import nodes
from mayirun.errors import Refusal
from tests.support import cluster as ray_cluster
from tests.support.browser import Tab, launch
from tests.support.cluster import ADDRESS
from tests.support.driver import printed
from tests.support.model import fence
from tests.support.people import Owner
from tests.support.server import COMMAND, environment, wait_for

MOMENTS = int(os.environ.get("MOMENTS", "3"))
QUICK = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
    "RAY_health_check_timeout_ms": "1500",
    "RAY_health_check_failure_threshold": "3",
    "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "1",
}
# It prints, writes to the database, and then changes a variable and several files, one of them large.
STEP = """
import os, time
sql("INSERT INTO starts VALUES (?)", [{0}])
print("begun")
time.sleep(0.2)
step = {0}
os.replace("kept.txt", "was.txt")
open("kept.txt", "w").write(str(step))
open("large.bin", "wb").write(bytes([step]) * 30_000_000)
os.makedirs("deep", exist_ok=True)
open("deep/{0}.txt", "w").close()
"""


class Machines:
    def __init__(self, cluster, hidden):
        self.cluster, self._hidden, self.nodes = cluster, hidden, {}

    def add(self, **variables):
        node = self.cluster.add_node([self._hidden], **variables)
        self.nodes[node.address] = node
        return node

    def remove(self, node):
        self.nodes.pop(node.address).kill()

    def keep(self, count):
        for node in list(self.nodes.values())[count:]:
            self.remove(node)
        for node in [self.add() for _ in range(count - len(self.nodes))]:
            node.await_start()

    def having(self, folder):
        return [node for node in self.nodes.values() if node.path(self.copy_of(folder)).exists()]

    def copy_of(self, folder):
        return f"{self.cluster.cache}/node/0/folders{folder}"


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    with ray_cluster.started(**QUICK) as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN_PATH", cluster.environment["RAY_AUTH_TOKEN_PATH"])
        yield Machines(cluster, tmp_path_factory.getbasetemp())


@pytest.fixture
def chat(machines, open_chat):
    machines.keep(2)
    chat = open_chat(cluster=ADDRESS)
    await_nodes(chat, machines)
    return chat


def await_nodes(chat, machines):
    wait_for(
        lambda: {node.address for node in chat.services.executor.nodes.ready()} == set(machines.nodes), 90
    )


def begin(chat, code):
    chat.chat_service.offer(chat.current, "python", code, "cell", quiet=True)
    return chat.start()


def ended(chat, call):
    chat.settle()
    return chat.current.repo.call(call.id)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in found}


def bytes_sent_to(node):
    return psutil.net_io_counters(pernic=True)[f"node{node.address.rpartition('.')[2]}"].bytes_sent


@pytest.mark.parametrize("fault", ["kill", "cut_off"])
def test_a_node_fails_at_any_moment_of_a_run(chat, machines, fault):
    chat.attach("costs.csv", b"item,price\ntea,3\ncake,4\n")
    chat.cell('sql("CREATE TABLE starts (step)"); open("kept.txt", "w").write("0")')
    moments, endings, last = random.Random(fault), [], 1
    began = time.monotonic()
    assert chat.cell(STEP.format(last)).state == "finished"
    seconds = time.monotonic() - began
    for step in range(2, MOMENTS + 2):
        (node,), before = machines.having(chat.folder), files(chat.folder)
        call = begin(chat, STEP.format(step))
        time.sleep(moments.uniform(0, seconds))
        getattr(node, fault)()
        endings.append(ended(chat, call).state)
        if endings[-1] == "finished":
            last = step
            assert files(chat.folder).keys() == before.keys() | {f"deep/{step}.txt"}
            assert (chat.folder / "large.bin").read_bytes() == bytes([step]) * 30_000_000
        else:
            assert endings[-1] == "interrupted" and files(chat.folder) == before
        after = files(chat.folder)
        wait_for(lambda node=node: node.address not in str(chat.services.executor.status()), 60)
        if fault == "cut_off":
            node.reconnect()  # Whatever it still has to say can now arrive.
        added = machines.add()
        code = "step, open('kept.txt').read(), int(costs.price.sum()), "
        code += f"len(sql('SELECT * FROM starts WHERE step = {step}'))"
        allowed = [1] if last == step else [0, 1]
        assert printed(chat.cell(code)) in [f"({last}, '{last}', 7, {starts})" for starts in allowed]
        machines.remove(node)
        added.await_start()
        await_nodes(chat, machines)
        assert files(chat.folder) == after
    print(fault, {ending: endings.count(ending) for ending in endings})
    assert "interrupted" in endings
    assert printed(chat.cell("len(sql('SELECT step FROM starts GROUP BY step HAVING count(*) > 1'))")) == "0"


def test_a_drained_node_interrupts_its_run_and_the_model_is_not_asked_again(chat, machines, model):
    chat.cell("kept = 5")
    (node,) = machines.having(chat.folder)
    model.say(fence("kept = 6; print('begun'); import time; time.sleep(50)"), "Done.")
    chat.send()
    call = chat.start(standing=True)
    wait_for(lambda: chat.current.step.progress.outputs)
    node.drain()
    call = ended(chat, call)
    machines.remove(node)
    assert (call.state, printed(call), chat.current.repo.turn().state) == (
        "interrupted",
        "begun",
        "interrupted",
    )
    assert "will not start again" in call.result.notes[-1].text and len(model.requests) == 1
    assert states.can_retry(chat.current.repo.turn()) and printed(chat.cell("kept")) == "5"


def test_stop_does_not_wait_for_a_node_that_is_silent(chat, machines, monkeypatch):
    monkeypatch.setattr("mayirun.cluster.remote_job.STOP_SECONDS", 0.3)
    chat.cell("kept = 5")
    (node,) = machines.having(chat.folder)
    call = begin(chat, "kept = 6; open('late', 'w'); print('begun'); import time; time.sleep(50)")
    wait_for(lambda: chat.current.step.progress.outputs)
    # Ray's own process still answers, so Ray notices nothing.
    (actor,) = [
        p
        for p in psutil.Process(node.pid).children(recursive=True)
        if "ray::NodeService" in " ".join(p.cmdline())
    ]
    actor.send_signal(signal.SIGSTOP)
    chat.chat_service.stop(chat.current)
    assert ended(chat, call).state == "interrupted"
    actor.send_signal(signal.SIGCONT)
    for _ in machines.nodes:
        assert printed(chat.cell("import os; kept, os.listdir()")) == "(5, [])"


def test_with_no_node_a_run_waits_or_is_cancelled_and_never_runs_here(chat, machines):
    chat.cell("kept = 5")
    machines.keep(0)
    await_nodes(chat, machines)
    with pytest.raises(Refusal, match="cannot be read yet"):
        chat.attach("costs.csv", b"item,price\ntea,3\ncake,4\n")
    call = begin(chat, "open('mark', 'w')")
    wait_for(lambda: "No node" in chat.current.step.progress.waiting)
    assert chat.services.executor.status().queued == 1
    chat.chat_service.stop(chat.current)
    assert ended(chat, call).state == "stopped" and not (chat.folder / "mark").exists()

    call = begin(chat, "kept + int(costs.price.sum())")
    wait_for(lambda: chat.current.step.progress.waiting)
    machines.keep(1)
    assert printed(ended(chat, call)) == "12"


def test_the_page_says_that_a_run_waits_and_that_it_was_interrupted(machines, start, model):
    machines.keep(0)
    server = start(cluster=ADDRESS)
    with launch() as browser:
        tab, settings = Tab(browser, server), Tab(browser, server, f"{server.url}/settings")
        model.say(fence("plt.plot([1, 2]); plt.show(); input('More?')"), "Done.")
        tab.send()
        tab.button("Approve").click()
        tab.shows("No node of the cluster is ready")
        settings.shows("Waiting for a node: 1 run")
        machines.keep(1)
        tab.shows("Submit")
        assert "No node" not in tab.main.inner_text()
        tab.page.wait_for_function("() => document.querySelector('.outputs img').naturalWidth > 0")
        settings.shows("1 running, 0 queued")
        machines.keep(0)
        tab.shows("The node that ran this was lost")
        tab.button("Run again").click()
        tab.button("Approve").click()
        tab.shows("No node of the cluster is ready")
        tab.button("Stop").click()
        tab.shows("Stopped")
        assert tab.errors + settings.errors == []


def test_chats_spread_and_a_file_travels_once_to_each_node(chat, machines):
    content, sent = (
        random.Random(0).randbytes(20_000_000),
        {n: bytes_sent_to(n) for n in machines.nodes.values()},
    )
    used = set()
    for number in range(4):
        chat.switch(f"chat00000000000{number}")
        chat.attach(f"{number}.bin", content)
        code = f"import hashlib; print(hashlib.sha256(open('{number}.bin', 'rb').read()).hexdigest())"
        assert printed(chat.cell(code)) == hashlib.sha256(content).hexdigest()
        (node,) = machines.having(chat.folder)
        assert not node.path(chat.folder).exists()
        used.add(node)
    assert used == set(sent)
    assert [round((bytes_sent_to(node) - before) / len(content)) for node, before in sent.items()] == [1, 1]

    folder = chat.folder
    chat.chat_service.delete(chat.current)
    assert list(node.path(machines.copy_of(folder)).iterdir()) == []
    chat.close()
    assert [list(node.path(machines.cluster.cache).glob("node/*/")) for node in used] == [[], []]


def test_a_new_chat_gets_a_worker_that_is_ready(chat):
    chat.chat_service.files.prepare(chat.current.owner)
    wait_for(lambda: any(node.usage.workers for node in chat.services.executor.status().nodes))
    assert printed(chat.cell("import sys; 'pandas' in sys.modules")) == "True"


def test_files_that_are_all_holes_do_not_flood_the_server(machines, open_chat):
    machines.keep(1)
    chat = open_chat(cluster=ADDRESS, disk_limit=8)
    call = chat.cell("for n in range(20): open(str(n), 'w').truncate(7 << 20)")
    assert call.state == "failed" and "twice `disk_limit`" in call.result.notes[-1].text
    assert printed(chat.cell("import os; os.listdir()")) == "[]"


def test_a_projects_file_is_read_only_and_its_link_survives(machines, start):
    machines.keep(1)
    owner = Owner(start(cluster=ADDRESS))
    owner.start_in(project := owner.new_project("Trees", trees=b"kind,count\noak,3\nelm,4\n"))
    code = "open('new', 'w'); print('lines:', len(open('trees.csv').readlines()), trees['count'].sum())"
    assert "lines: 3 7" in owner.run(code)
    owner.http.post(f"{project}/files", files={"file": ("more.csv", b"n\n1\n")}).raise_for_status()
    assert "again: 3" in owner.run("print('again:', len(open('trees.csv').readlines()))")
    assert "OSError" in owner.run("open('trees.csv', 'a')")
    assert owner.get(f"{owner.chat}/files/trees.csv").content.startswith(b"kind")


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_the_token_is_out_of_reach(machines, open_chat, sandbox):
    machines.keep(0)
    token = machines.cluster.token
    # Among the libraries, which runs may read.
    planted = Path(sys.prefix) / "lib" / f"token-{os.getpid()}"
    planted.write_text(token)
    try:
        machines.add(RAY_AUTH_TOKEN=token, RAY_AUTH_TOKEN_PATH=str(planted)).await_start()
        chat = open_chat(cluster=ADDRESS, sandbox=sandbox)
        search = f"""
import glob, hashlib, os, re
def read(path):
    try:
        return open(path, "rb").read(1 << 20) if os.path.isfile(path) else b""
    except OSError:
        return b""
places = ["/proc/*/environ", "/proc/*/cmdline", "/dev/shm/*", {str(planted)!r},]
places += ["{machines.cluster.folder}/token", "{machines.cluster.folder}/tmp/**"]
texts = [repr(os.environ).encode(), *(read(path) for place in places for path in glob.glob(place, recursive=True))]
found = {{hashlib.sha256(word).hexdigest() for text in texts for word in re.findall(rb"[0-9a-f]{{64}}", text)}}
print({hashlib.sha256(token.encode()).hexdigest()!r} in found)
"""
        control = subprocess.run([sys.executable, "-c", search], capture_output=True, text=True)
        assert control.stdout == "True\n" and printed(chat.cell(search)) == "False"
        chat.chat_service.set_network(chat.current, True)
        assert printed(chat.cell(search)) == "False"
        reach = (
            f"import socket; socket.create_connection(('{ray_cluster.HEAD}', 6379)).close(); print('open')\n"
        )
        reach += (
            f"from ray._raylet import GcsClient; GcsClient(address='{ADDRESS}').get_all_node_info(timeout=5)"
        )
        call = chat.cell(reach)
        assert printed(call).startswith("open") and call.state == "failed" and "uthenticat" in printed(call)
    finally:
        planted.unlink()
        machines.keep(0)


def test_a_node_with_other_code_or_no_sandbox_gets_no_work(machines, mayirun, tmp_path):
    machines.keep(1)
    other, programs = machines.cluster.folder / "other", machines.cluster.folder / "bin"
    shutil.copytree(Path(nodes.__file__).parents[1], other / "mayirun")
    with (other / "mayirun/errors.py").open("a") as file:
        file.write("# Another version.\n")
    programs.mkdir()
    (programs / "bwrap").symlink_to("/bin/false")
    good = next(iter(machines.nodes))
    outdated = machines.add(PYTHONPATH=str(other))
    open_one = machines.add(PATH=f"{programs}:{machines.cluster.environment['PATH']}")
    for node in (outdated, open_one):
        node.await_start()
    done = mayirun("doctor", "--cluster", ADDRESS, sandbox="bubblewrap")
    assert done.returncode == 1 and "ok  Python" in done.stdout and "ok  JavaScript" in done.stdout
    assert f"{good}, bubblewrap sandbox, 0 of " in done.stdout
    assert f"{outdated.address} gets no work. It has mayirun " in done.stdout
    assert f"{open_one.address} gets no work. It has no sandbox." in done.stdout
    machines.keep(1)


def test_doctor_names_what_keeps_it_from_the_cluster(machines, mayirun, model, monkeypatch, tmp_path):
    assert "Nothing answers at" in mayirun("doctor", "--cluster", f"{ray_cluster.HEAD}:1").stdout
    apart = f'mount -t tmpfs none {machines.cluster.folder}/tmp && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", apart, "-", *COMMAND, "doctor", "--cluster", ADDRESS]
    settings = environment(data_dir=tmp_path / "data", upstream=model.url)
    assert "must be its head" in subprocess.run(command, env=settings, capture_output=True, text=True).stdout
    (tmp_path / "token").write_text("wrong")
    for path in ("token", "missing"):
        monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path / path))
        assert "token is missing or wrong" in mayirun("doctor", "--cluster", ADDRESS).stdout


def test_with_read_only_the_owners_runs_stay_here(machines, start, mayirun, model, tmp_path_factory):
    machines.keep(1)
    (folder := tmp_path_factory.mktemp("read") / "notes").mkdir()
    (folder / "a.txt").write_text("read in place")
    server = start(cluster=ADDRESS, read=folder)
    owner = Owner(server)
    page = owner.run(f"print(open('{folder}/a.txt').read().upper())")
    assert "READ IN PLACE" in page and "bubblewrap sandbox" in page
    page = owner.guest("Ada").run("import os; print(os.getcwd().upper())")
    assert "/NODE/0/FOLDERS/" in page and "cluster sandbox" in page

    (address,) = machines.nodes
    wait_for(
        lambda: re.search(rf"{address}\D*?>[1-9] of ", owner.page("/settings/cluster").replace("h3", ""))
    )
    scraped = owner.get("/metrics", headers={"Authorization": f"Bearer {server.settings['token']}"}).text
    assert re.search(rf'mayirun_workers{{node="{address}"}} [1-9]', scraped)
    assert re.search(
        f"{address}, bubblewrap sandbox, [1-9] of ", mayirun("doctor", "--cluster", ADDRESS).stdout
    )
    assert not any("/ray/" in region.path for region in psutil.Process(server.process.pid).memory_maps())


def test_the_server_outlives_the_head_and_finds_the_next(machines, open_chat, monkeypatch):
    machines.keep(1)
    monkeypatch.setenv("RAY_gcs_rpc_server_reconnect_timeout_s", "3")
    chat = open_chat(cluster=ADDRESS)
    chat.cell("kept = 5")
    call = begin(chat, "print('begun'); import time; time.sleep(50)")
    wait_for(lambda: chat.current.step.progress.outputs)
    machines.cluster.head.kill()
    assert ended(chat, call).state == "interrupted"
    machines.keep(0)
    wait_for(lambda: "Nothing answers" in chat.services.executor.status().problem)
    machines.cluster.start_head()
    machines.keep(1)
    assert printed(chat.cell("kept")) == "5"


def test_a_cluster_without_a_token_gets_no_work(machines, mayirun, tmp_path):
    machines.keep(0)
    machines.cluster.head.kill()
    (recipe := machines.cluster.folder / "open.sh").write_text(
        ray_cluster.RECIPE.read_text().replace("RAY_AUTH_MODE=token", "RAY_AUTH_MODE=disabled")
    )
    recipe.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_cluster, "RECIPE", recipe)
        machines.cluster.start_head()
        machines.keep(1)
    done = mayirun("doctor", "--cluster", ADDRESS)
    assert done.returncode == 1 and "RAY_AUTH_MODE=token" in done.stdout and "ok  Python" not in done.stdout
