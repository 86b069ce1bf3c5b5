"""From a click on Approve to what the person sees, through the real server and Chromium.

`python -m benchmarks.approval [SANDBOX]`, from the root of the checkout. Times are taken inside the page, from
the click to the frame that holds the output. They are medians, each beside `python -c` from the same run.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.browser import Tab, launch
from tests.support.model import Model, fence
from tests.support.server import Server

SAMPLES = 15
INSERTS = """({sql}) => {
  await sql`CREATE TABLE IF NOT EXISTS numbers (n INTEGER, run INTEGER)`;
  for (let n = 0; n < 1000; n++) await sql`INSERT INTO numbers VALUES (${n}, SAMPLE)`;
  return "stored";
}"""
CASES = {  # name: (fence label, code, target in ms)
    "Python, first output": ("python", "print(SAMPLE)", 50),
    "JavaScript, trivial block": ("run-js", "() => SAMPLE", 150),
    "JavaScript, 1,000 inserts": ("run-js", INSERTS, 1000),
}
CLICK_AND_WAIT = """(button) => new Promise((resolve) => {
  const card = button.closest(".card").id;
  const started = performance.now();
  new MutationObserver((_, observer) => {
    const output = document.querySelector(`#${card} .outputs pre`);
    if (!output) return;
    observer.disconnect();
    requestAnimationFrame(() => resolve([performance.now() - started, output.className]));
  }).observe(document.body, { childList: true, subtree: true });
  button.click();
})"""


def plain_python() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "print(1)"], check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - started) * 1000


def approve(tab: Tab, model: Model, label: str, code: str) -> float:
    model.say(fence(code, label), "Done.")
    tab.send()
    tab.button("Approve").wait_for()
    time.sleep(0.3)  # A person reads the card first.
    milliseconds, kind = tab.button("Approve").evaluate(CLICK_AND_WAIT)
    if kind == "error":
        sys.exit(f"The run failed:\n{tab.main.inner_text()}")
    tab.page.locator("#send.idle").wait_for()
    return milliseconds


def main(sandbox: str = "auto") -> None:
    model = Model()
    with tempfile.TemporaryDirectory() as folder, launch() as browser:
        server = Server(Path(folder), model.url, sandbox=sandbox)
        try:
            for name, (label, code, target) in CASES.items():
                tab = Tab(browser, server)
                time.sleep(5)  # The spare worker gets ready while the first message is typed.
                samples = [
                    (approve(tab, model, label, code.replace("SAMPLE", str(n))), plain_python())
                    for n in range(SAMPLES)
                ]
                ours, plain = map(statistics.median, zip(*samples, strict=True))
                print(
                    f"{name}: {ours:.0f} ms (a chat's first: {samples[0][0]:.0f}; target: under {target}), "
                    f"{ours / plain:.1f} x python -c ({plain:.0f} ms)"
                )
                tab.page.close()
        finally:
            server.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
