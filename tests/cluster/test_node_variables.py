import pytest

from mayirun.cluster.node_disk import NodeDisk
from mayirun.cluster.node_job import _ServersVariables
from mayirun.cluster.outbox import Outbox
from mayirun.errors import Refusal
from mayirun.messages import SavedVariables, Variable


def test_a_worker_cannot_name_its_way_to_another_persons_content(tmp_path, monkeypatch):
    monkeypatch.setenv("MAYIRUN_CACHE_DIR", str(tmp_path))
    disk, own, other = NodeDisk(), "a" * 64, "b" * 64
    for digest in (own, other):
        (disk.contents.folder / digest).write_text(digest)
    saved = (Variable("x", "int", "", group=own), Variable("y", "int", "", group="", parts=(other,)))
    store = _ServersVariables(SavedVariables(saved), Outbox(), disk, lambda _: iter(()))
    with store.open_blob(own) as file:
        assert file.read() == own.encode()
    with pytest.raises(Refusal):
        store.open_blob(other)
