import random

import pytest

from mayirun.execution.output import OutputBuffer
from mayirun.messages import Output

SAMPLE = "é🌲\x1b[1;31mred\x1b[0m\r\n10%\r55%\r100%\ndone\x1b]0;title\x07\r".encode()


@pytest.mark.parametrize("seed", range(20))
def test_text_is_the_same_at_every_split(seed):
    generator, buffer, rest = random.Random(seed), OutputBuffer(None, 0), SAMPLE
    while rest:
        size = generator.randint(1, 5)
        buffer.write("stdout", rest[:size])
        rest = rest[size:]
    buffer.close()
    assert buffer.outputs() == (Output.plain("stdout", "é🌲red\n100%\ndone"),)


@pytest.mark.parametrize("seed", range(10))
def test_every_character_is_shown_or_counted(tmp_path, seed):
    generator, buffer, written = random.Random(seed), OutputBuffer(tmp_path, 10), ""
    for _ in range(2000):
        piece = "".join(generator.choices("ab\n", k=generator.choice([1, 1, 3, 200])))
        buffer.write(generator.choice(["stdout", "stderr"]), piece.encode())
        written += piece
    assert buffer.close() == len(written) and (tmp_path / "log.txt").read_text() == written
    outputs = buffer.outputs()
    gap = [output.kind for output in outputs].index("omitted")
    head, tail = ("".join(output.text for output in part) for part in (outputs[:gap], outputs[gap + 1 :]))
    assert written.startswith(head) and written.endswith(tail) and len(outputs) < 410
    assert outputs[gap].text == f"[{len(written) - len(head) - len(tail):,} characters omitted]"


def test_a_long_progress_bar_leaves_one_line_and_no_log(tmp_path):
    buffer = OutputBuffer(tmp_path, 10)
    for step in range(10_001):
        buffer.write("stderr", f"\r{'#' * 40} {step}".encode())
    assert buffer.close() == 0 and not list(tmp_path.iterdir())
    assert buffer.outputs() == (Output.plain("stderr", f"{'#' * 40} 10000"),)


def test_a_log_that_cannot_be_written_is_a_note(tmp_path):
    (tmp_path / "file").touch()
    buffer = OutputBuffer(tmp_path / "file/record", 10)
    buffer.write("stdout", b"x" * 10**6)
    assert buffer.close() == 0 and "could not be saved" in buffer.notes[0].text
