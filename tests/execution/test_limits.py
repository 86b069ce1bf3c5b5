import os

import pytest

from mayirun.execution.limits import MB
from tests.execution.harness import CONFINED, notes, processes_in, text


def test_a_time_out_keeps_the_variables(new_chat):
    chat = new_chat(run_timeout=0.3)
    outcome = chat.run("kept = 1\nwhile True: pass")
    assert outcome.state == "timed_out" and "0.3 s (`run_timeout`)" in notes(outcome)
    assert "while True: pass" in text(outcome, "error") and chat.value("kept") == "1"


def test_one_huge_allocation_fails_and_keeps_the_variables(new_chat):
    chat = new_chat(memory_limit=200)
    outcome = chat.run("kept = 1; bytearray(8 << 30)")
    assert outcome.state == "failed" and "200 MB of memory allowed (`memory_limit`)" in notes(outcome)
    assert chat.value("kept") == "1"


def test_memory_counts_once_it_is_used(new_chat):
    chat = new_chat(memory_limit=300)
    assert chat.value("import pyarrow; pyarrow.array([1]); vast = np.zeros(2**27); vast.nbytes") == str(2**30)
    outcome = chat.run("vast[:] = 1")
    assert outcome.state == "failed" and "300 MB of memory allowed (`memory_limit`)" in notes(outcome)


@pytest.mark.parametrize("sandbox", CONFINED)
def test_memory_is_counted_across_processes_and_shared_maps(new_chat, sandbox):
    chat = new_chat(sandbox, memory_limit=100)
    outcome = chat.run(
        """
        import mmap, os, time
        os.fork()
        shared = mmap.mmap(-1, 60 << 20)
        for _ in range(60): shared.write(bytes(1 << 20))
        time.sleep(600)
        """
    )
    assert outcome.state == "failed" and "`memory_limit`" in notes(outcome) and "variables" in notes(outcome)
    assert not processes_in(chat.folder)


def test_memory_that_forks_share_counts_once(new_chat):
    code = """
        import multiprocessing, time
        held = b"x" * (50 << 20)
        with multiprocessing.Pool(6) as pool:
            pool.map(time.sleep, [0.25] * 6)
    """
    assert new_chat(memory_limit=200).run(code).state == "finished"


@pytest.mark.parametrize("sandbox", CONFINED)
def test_too_many_processes_are_ended(new_chat, sandbox):
    chat = new_chat(sandbox, process_limit=10)
    chat.run("import os, time")
    before = len(processes_in(chat.folder))
    outcome = chat.run("for _ in range(5): os.fork()\ntime.sleep(600)")
    assert outcome.state == "failed" and "10 processes allowed (`process_limit`)" in notes(outcome)
    assert len(processes_in(chat.folder)) == before
    assert chat.run("time.sleep(0.15)").state == "finished"


def test_the_log_is_capped_and_the_run_goes_on(new_chat):
    chat = new_chat(output_limit=1)
    outcome = chat.run("for _ in range(3000): print('x' * 999)\n'end'")
    assert (outcome.state, text(outcome, "value")) == ("finished", "'end'")
    assert "1 MB of the output (`output_limit`)" in notes(outcome)
    assert MB < outcome.log_size < MB + 200 and "`output_limit`" in (chat.record / "log.txt").read_text()


@pytest.mark.parametrize(
    "code",
    [
        "open('big', 'wb').write(bytes(9 << 20))",
        "for name in 'abc': open(name, 'wb').write(bytes(1 << 20))",
        "for name in range(700): open(str(name), 'w').close()",
        "files = [tempfile.NamedTemporaryFile() for _ in 'abc']\nfor file in files: file.write(bytes(1 << 20))",
        "files = [tempfile.TemporaryFile() for _ in 'abc']\nfor file in files: file.write(bytes(1 << 20))\n"
        "time.sleep(600)",
    ],
)
def test_the_disk_limit_is_named(new_chat, code):
    outcome = new_chat(disk_limit=2).run(f"import tempfile, time\n{code}")
    assert outcome.state == "failed" and "2 MB allowed (`disk_limit`)" in notes(outcome)


def test_a_full_folder_can_be_cleared_but_not_filled_further(new_chat):
    chat = new_chat(disk_limit=1)
    (chat.folder / "big").write_bytes(os.urandom(2 * MB))
    assert chat.run("open('more', 'wb').write(bytes(500_000))").state == "failed"
    assert chat.run("import os, time; time.sleep(0.15); os.remove('big')").state == "finished"


def test_oversized_code_is_refused(chat):
    outcome = chat.run("#" * 1_000_001)
    assert outcome.state == "failed" and "1,000,000 characters" in notes(outcome)
