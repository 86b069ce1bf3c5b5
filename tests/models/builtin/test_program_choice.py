"""Choosing between the wheel and a llama-server on the PATH."""

import os
import signal

import pytest

from mayirun.models.builtin import program_choice
from mayirun.models.builtin.program_choice import ProgramChooser
from mayirun.models.builtin.subprocesses import child
from tests.models.streams import read, text_of


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "llama-server").write_text("#!/bin/sh\necho 'error: invalid argument'; exit 1\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("ours", "theirs", "wins"), [(4.0, 2.0, True), (4.0, None, False), (None, 9.0, True)]
)
def test_the_faster_is_used_and_they_are_timed_again_only_after_a_change(
    tmp_path, program, ours, theirs, wins
):
    trials = []

    def choose():
        chooser = ProgramChooser(tmp_path, {"PATH": str(tmp_path)})
        return chooser.choose(
            tmp_path / "m.gguf", lambda path, _: trials.append(path) or (theirs if path else ours)
        )

    assert [choose().path for _ in range(2)] == [str(program) * wins] * 2
    assert trials == ["", str(program)]
    os.utime(program, (1, 1))
    choose()
    assert len(trials) == 4


def test_without_the_wheel_it_is_used_untimed(tmp_path, program, monkeypatch):
    monkeypatch.setattr(program_choice, "find_spec", lambda name: None)
    chooser = ProgramChooser(tmp_path, {"PATH": str(tmp_path)})
    chooser.require_any()
    assert chooser.choose(tmp_path / "m.gguf", None).path == str(program)


def test_one_that_does_not_start_leaves_the_wheel(machine, program):
    engine = machine.servers({"PATH": str(program.parent)}, model=machine.model_file()).first.backend
    assert text_of(read(engine)) == "ok"
    assert f"as {program} was slower or failed" in engine.program_in_use


@pytest.mark.parametrize(("devices", "flash_attention"), [("(none)", "off"), ("CUDA0", "")])
def test_it_gets_its_key_off_the_command_line_and_ends_with_its_parent(program, devices, flash_attention):
    program.write_text(
        f"""#!/bin/sh
[ "$1" = --list-devices ] && echo '{devices}' && exit
echo "$@"
while [ "$1" != --api-key-file ]; do shift; done
echo "$(cat "$2") $LLAMA_ARG_FLASH_ATTN"
exec sleep 60
"""
    )
    sizes = dict.fromkeys(["slots", "window", "reading_threads", "writing_threads"], 1)
    with child("serve.py", {"program": str(program), "path": "m.gguf", "key": "secret", **sizes}) as process:
        assert "secret" not in process.stdout.readline()
        assert process.stdout.readline() == f"secret {flash_attention}\n"
        process.stdin.close()
        assert process.wait(30) == -signal.SIGKILL
