"""What needs no cluster. scripts/test-cluster has the rest."""

import os
import subprocess
import sys

import pytest

from mayirun.cluster.node_disk import NodeDisk
from tests.support.people import Owner
from tests.support.server import free_port, wait_for


@pytest.mark.parametrize("address", ["auto", "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:99999"])
def test_an_address_needs_a_host_and_a_port(mayirun, address):
    assert "such as 10.0.0.1:6379" in mayirun("--cluster", address).stderr


def test_a_cluster_needs_a_sandbox(mayirun):
    assert "could read Ray's token" in mayirun("--cluster", "127.0.0.1:1", sandbox="none").stderr


def test_the_server_starts_without_its_cluster_and_runs_nothing_itself(start):
    owner = Owner(start(cluster=f"127.0.0.1:{free_port()}"))
    wait_for(lambda: "Nothing answers at" in owner.page("/settings/cluster"))
    response = owner.attach(owner.chat, "costs.csv", b"item,price\ntea,3\n")
    assert "costs.csv cannot be read yet" in response.text
    assert owner.get(f"{owner.chat}/files/costs.csv").content.startswith(b"item")


def test_nothing_of_a_cluster_is_imported_without_one():
    code = "import sys, mayirun.cli.serve_command; print([m for m in sys.modules if m == 'ray' or 'cluster' in m])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_servers_share_a_nodes_disk_and_old_contents_go(tmp_path, monkeypatch):
    monkeypatch.setenv("MAYIRUN_CACHE_DIR", str(tmp_path))
    first, second = NodeDisk(), NodeDisk()
    (second.contents.folder / "content").touch()
    first.close()
    third = NodeDisk()
    second.drop_unused(0)
    assert third.root == first.root != second.root and (second.contents.folder / "content").exists()
    os.utime(second.contents.folder / "content", (0, 0))
    second.drop_unused(0)
    assert not list(second.contents.folder.iterdir())
