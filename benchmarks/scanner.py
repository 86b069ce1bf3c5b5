"""How the scanner's time grows with the length of a reply: python benchmarks/scanner.py

Each kind of reply is fed in token-sized chunks at two lengths. "Growth" is the time per character of the
longer over that of the shorter, so 1.0 is linear and a quadratic scanner would show 16.
"""

import time

from mayirun.toolcalls.scanner import Scanner

SHORT, LONG = 16_000, 256_000
CHUNK = 4
TOOLS = {"python": {"properties": {"code": {"type": "string"}}}}
HERMES = '<tool_call>{"name": "python", "arguments": {"code": '

# Kind -> how it starts, and what is repeated.
REPLIES = {
    "prose": ("", "The *mean* of `x` is 4 [1], and 4 < 5.\n"),
    "thinking": ("<think>", "Perhaps it is 8, or 9.\n"),
    "unclosed fence": ("```python\n", 'print("row", i)  # it\'s a row\n'),
    "unclosed tag": ('<execute-tool name="python" input="', 'print("a">"b"); '),
    "unclosed JSON string": (HERMES + '"', 'print(\\"row\\")\\n'),
    "unclosed parameter": ("<function=python><parameter=code>", "print(a < b)\n"),
    "deep nesting": (HERMES + "[" * 60, "1, "),
    "many calls": ("", HERMES + '"1"}}</tool_call>'),
    "only openers": ("", "<tool_call>"),
    "only backticks": ("", "`"),
}


def seconds_per_character(start: str, repeated: str, size: int) -> float:
    reply = start + repeated * (size // len(repeated))
    chunks = [reply[at : at + CHUNK] for at in range(0, len(reply), CHUNK)]
    times = []
    for _ in range(3):
        scanner = Scanner(TOOLS, fences={"python": "python"}, tag=True)
        began = time.process_time()
        for chunk in chunks:
            scanner.feed(chunk)
        scanner.finish()
        times.append(time.process_time() - began)
    return min(times) / len(reply)


def main() -> None:
    print("| reply | µs per chunk | growth |\n|---|---|---|")
    for kind, (start, repeated) in REPLIES.items():
        short, long = (seconds_per_character(start, repeated, size) for size in (SHORT, LONG))
        print(f"| {kind} | {long * CHUNK * 1e6:.1f} | {long / short:.2f} |")


if __name__ == "__main__":
    main()
