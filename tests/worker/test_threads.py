import subprocess
import sys

# In a process of its own, since installing changes the standard library's classes.
POOLS = """
import multiprocessing.pool, threading, time
from concurrent.futures import ThreadPoolExecutor
from mayirun.worker import threads

threads.install()
idle, busy = ThreadPoolExecutor(1), ThreadPoolExecutor(1, thread_name_prefix="mine")
idle.submit(int).result()
other = multiprocessing.pool.ThreadPool(1)
earlier = set(threading.enumerate())

def spin():
    while True:
        time.sleep(0.001)

tasks = [busy.submit(spin) for _ in range(3)]
while not tasks[0].running():
    time.sleep(0.001)
own = threading.Thread(target=spin, daemon=True)
own.start()
assert {t for t in threading.enumerate() if not threads.is_pool_thread(t)} == {threading.main_thread(), own}
threads.end(set(threading.enumerate()) - earlier)
assert tasks[-1].cancelled() and idle.submit(int).result() == 0
"""


def test_pool_threads_are_told_apart_and_only_the_runs_executors_are_shut_down():
    subprocess.run([sys.executable, "-c", POOLS], check=True, timeout=60)
