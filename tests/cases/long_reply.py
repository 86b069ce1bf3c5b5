"""Deterministic Markdown reply of exactly N tokens (about 4 characters each)."""

import random
import re

END = "ZZEND"  # always the last token, so a browser can tell when it has arrived
PROSE = (
    "the data is read in one pass and each row gets a score that we then sort by "
    "month so you can see how sales change over time with a few outliers removed"
)
WORDS = PROSE.split()
# Highlighted as Python, but no card halts the reply at this label.
CODE = """```py3
def summarise_{i}(rows, limit=10):
    totals = {{}}
    for row in rows:
        key = row["month"]  # group by month
        totals[key] = totals.get(key, 0) + float(row["sales"])
    best = sorted(totals.items(), key=lambda kv: -kv[1])
    return best[:limit]
```

"""


def section(i, rng):
    def sentence():
        return " ".join(rng.choices(WORDS, k=14)).capitalize() + "."

    def paragraph():
        return (
            f"{sentence()} **Note:** use `step_{i}` here. " + " ".join(sentence() for _ in range(3)) + "\n\n"
        )

    text = f"## Step {i}\n\n" + paragraph() + CODE.format(i=i)
    if i % 4 == 1:
        text += "| Month | Units | Sales |\n|---|---|---|\n"
        text += (
            "".join(f"| M{m} | {rng.randint(10, 99)} | {rng.randint(100, 999)} |\n" for m in range(5)) + "\n"
        )
    return text + "".join(f"- {sentence()}\n" for _ in range(3)) + "\n" + paragraph() + paragraph()


def split(text):
    return re.findall(r"\s*\S{1,6}|\s+", text)


def tokens(n):
    """Whole sections while they fit (so no fence is left open), then prose, then END."""
    rng, out, i = random.Random(7), [], 1
    while len(out) + len(part := split(section(i, rng))) < n:
        out, i = out + part, i + 1
    while len(out) < n - 1:
        out.append(" " + rng.choice(WORDS))
    return [*out, " " + END]
