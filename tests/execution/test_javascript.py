import sys
import threading

import pytest

from mayirun.errors import Refusal
from tests.execution.harness import notes, processes_in, text


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("({log}) => { await null; return 1 }", "1"),
        ("// a; note\n/* more */\nasync ({log}) => { return 2 };  // done", "2"),
        ("() => await Promise.resolve(3)", "3"),
        ("context => ({log: typeof context.log})", '{"log": "function"}'),
        ("const n = 2\n({log}) => {\n  await n\n  return n * 2\n}", "4"),
        ("function ({log}) { await 0; return 5 }", "5"),
        ("const a = await Promise.resolve(6);\nreturn a", "6"),
        ("const a = [3, 4]\na\n  .reduce((x, y) => x + y) // seven; yes", "7"),
        ("const a = 5\na\n+ 3;", "8"),
        ("for (const x of []) {}\n[9][0]", "9"),
        ("(async () => { await 0; return 10 })()", "10"),
        ("const log = 11; `;\n}${log}`.slice(3) * 1", "11"),
        ("const n = twelve()\nfunction twelve() { return 12 }", None),
        ("if (false)\n  13", None),
        ("await new Promise((done) => setTimeout(done, 5, 14))", "14"),
        ("Deno.writeTextFileSync('a.txt', '15'); +require('fs').readFileSync('a.txt', 'utf8')", "15"),
        ("// note\nasync function run({log}) {\n  await 0\n  return 16\n}", "16"),
        ("const run = async ({ sql, log }) => {\n  return 17;\n};", "17"),
        ("let calls = 0; run({log}); function run({log}) { return ++calls }", None),
        ("module.exports = {}; if (require.main === module) return __dirname === Deno.cwd()", "true"),
        ("", None),
    ],
)
def test_each_form_of_block_gives_its_result(chat, code, result):
    outcome = chat.js(code)
    assert (outcome.state, text(outcome)) == ("finished", f"Result: {result}" if result else "")


def test_results_are_readable_json(chat):
    code = """
        const loop = {}, shared = [1];
        loop.self = loop;
        [2n ** 64n, new Date(0), new Map([["a", new Set([1])]]), new Map([[1, 2]]), loop, [shared, shared], NaN]
    """
    assert " ".join(text(chat.js(code)).split()) == (
        'Result: [ 18446744073709551616, "1970-01-01T00:00:00.000Z", {"a": [1]}, [[1, 2]], '
        '{"self": "[Circular]"}, [[1], [1]], NaN ]'
    )


def test_a_huge_result_is_cut_and_says_so(chat):
    outcome = chat.js("Array.from({length: 1e6}, (_, i) => i)")
    assert "more omitted" in text(outcome) and len(text(outcome)) < 17_000


def test_logs_keep_their_order_and_timers_are_waited_for(chat):
    outcome = chat.js(
        "({log}) => { log('a', {b: 1}); console.error('c'); setTimeout(log, 20, 'd'); return 1 }"
    )
    assert [(output.kind, output.text) for output in outcome.outputs] == [
        ("stdout", "a { b: 1 }\n"),
        ("stderr", "c\n"),
        ("value", "Result: 1"),
        ("stdout", "d\n"),
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "// note\n() => {\n  const f = () => null.x\n  f()\n}",
            "line 3: const f = () => null.x\n  at line 4: f()",
        ),
        (
            "({log}) => {\n  await 1\n  let b = (;\n}",
            "SyntaxError: Unexpected token ';'\n  at line 3: let b = (;",
        ),
        ("log('no')\nif (1) {", "SyntaxError"),
        ("import fs from 'node:fs'", "await import"),
        ("await new Promise(() => {})", "never settle"),
        ("setTimeout(() => {\n  throw new RangeError('late')\n})", "RangeError: late\n  at line 2"),
        ("void Promise.reject(new Error('lost'))", "Error: lost"),
        ("require('readline').createInterface({input: process.stdin})", "Ask with `prompt("),
        ("throw {code: 7}", 'Uncaught {"code": 7}'),
        ("const f = () => f(); f()", "Maximum call stack"),
    ],
)
def test_errors_point_at_the_blocks_own_lines(chat, code, expected):
    outcome = chat.js(code)
    assert outcome.state == "failed" and expected in text(outcome, "error"), outcome
    assert [output.kind for output in outcome.outputs] == ["error"] and "worker.js" not in text(outcome)


def test_an_endless_loop_shows_its_log_and_stops(chat):
    outcome = chat.stop_at_first_output("log('begun'); for (;;);", language="javascript")
    assert (outcome.state, text(outcome), outcome.notes) == ("stopped", "begun\n", ())
    assert not processes_in(chat.folder)


def test_an_endless_loop_times_out(new_chat):
    outcome = new_chat(run_timeout=0.2).js("for (;;);")
    assert outcome.state == "timed_out" and "`run_timeout`" in notes(outcome)


@pytest.mark.parametrize("block", ["new Array(1e5).fill(1.5)", "new Uint8Array(1e6).fill(1)"])
def test_runaway_memory_is_named(new_chat, block):
    outcome = new_chat(memory_limit=150).js(f"const all = []; for (;;) all.push({block})")
    assert outcome.state == "failed" and "`memory_limit`" in notes(outcome)


def test_requests_and_prompts_use_the_same_protocol(chat):
    def serve(name, arguments):
        if name != "echo":
            raise Refusal("No such tool.")
        return arguments["text"]

    code = "const n = __request__('echo', {text: 'é'.repeat(1e5)}).length; log(n, prompt('Name? ')); __request__('x')"
    outcome = chat.js(code, serve=serve, on_report=lambda _, control: control.answer("Ann"))
    assert text(outcome, "stdout") == "100000 Ann\n" and "Error: No such tool." in text(outcome, "error")


def test_output_is_shown_while_a_request_waits(chat):
    shown = threading.Event()
    outcome = chat.js(
        "log('asking'); log(__request__('wait', {}))",
        serve=lambda *_: shown.wait(10),
        on_report=lambda progress, _: progress.outputs and shown.set(),
    )
    assert text(outcome, "stdout") == "asking\ntrue\n"


@pytest.mark.local
def test_without_deno_only_javascript_is_refused(chat, monkeypatch):
    monkeypatch.setitem(sys.modules, "deno", None)
    outcome = chat.js("1")
    assert outcome.state == "failed" and notes(outcome) == chat.executor.problem("javascript")
    assert "pip install" in notes(outcome) and chat.executor.problem("python") == ""
