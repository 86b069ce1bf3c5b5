import pytest

from mayirun.toolcalls.events import Prose, Thought, ThoughtUnclosed, WasThought
from tests.toolcalls.scanning import scan_every_way

BLOCK = '\n```python\nprint(1)\n```\n<execute-tool name="python" input="1">'
ANALYSIS = "<|channel|>analysis<|message|>"


@pytest.mark.parametrize(
    ("reply", "events"),
    [
        ("<think>8 < 9</think>It is 9.", [Thought("8 < 9"), Prose("It is 9.")]),
        ("Well. <thinking>hm</thinking>9", [Prose("Well. "), Thought("hm"), Prose("9")]),
        ("[THINK]hm[/THINK]9", [Thought("hm"), Prose("9")]),
        ("<|channel>thought\nhm<channel|>9", [Thought("\nhm"), Prose("9")]),
        ("maybe 8 or 9</think>It is 9.", [Prose("maybe 8 or 9"), WasThought(), Prose("It is 9.")]),
        ("<think>a</think>It ends in </think>.", [Thought("a"), Prose("It ends in </think>.")]),
        ("<thinking>hm", [Thought("hm"), ThoughtUnclosed()]),
        ("<think>hm</thi", [Thought("hm</thi"), ThoughtUnclosed()]),
        (f"<think>{BLOCK}</think>No.", [Thought(BLOCK), Prose("No.")]),
        (f"<think>{BLOCK}", [Thought(BLOCK), ThoughtUnclosed()]),
        ("Use `<think>` and `</think>`.", [Prose("Use `<think>` and `</think>`.")]),
        (
            f"{ANALYSIS}{BLOCK}<|end|><|start|>assistant<|channel|>final<|message|>9<|return|>",
            [Thought(BLOCK), Prose("9")],
        ),
        (f"{ANALYSIS}hm", [Thought("hm"), ThoughtUnclosed()]),
        ("<|channel|>commentary<|message|>One moment.<|end|>", [Prose("One moment.")]),
    ],
)
def test_thinking(reply, events):
    assert scan_every_way(reply) == events


@pytest.mark.parametrize(
    "reply",
    ["The <think> tag hides it.", "It ends with </think>, always.", 'Write "<think>...</think>" first.'],
)
def test_a_tag_that_is_a_word_of_a_sentence_is_text(reply):
    assert scan_every_way(reply) == [Prose(reply)]
