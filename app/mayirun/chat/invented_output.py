"""Finding text that a reply sets out as a program's output, though no run printed it."""

import re
from collections.abc import Sequence

from mayirun.chat.miscopied_numbers import has_unknown_figure
from mayirun.messages import Message, Note

MAX_READ = 50_000  # characters at the end of a reply
_WORD = r"output|stdout|execution results?|ausgabe|sortie|salida|saída|uitvoer|вывод|输出|出力"
_RESULT = r"results?|ergebnis|résultat|resultado|risultato|результат|结果|結果"
_CLAIMS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL | re.MULTILINE)
    for pattern in (
        r"```(?:output|stdout|result|tool_outputs?)\n(.{1,2000}?)(?:```|\Z)",
        r"<(?:tool_response|tool_result|output)>(.{1,2000}?)(?:</|\Z)",
        # A block of plain text, brought in as output or as a result.
        rf"(?:{_WORD}|{_RESULT}|prints?)[^\n`]{{0,40}}\n\s{{0,9}}```(?:text|txt|plaintext|console)?\n(.{{1,2000}}?)(?:```|\Z)",
        # A label at the start of a line. "Result" alone may head a sum that was done in words.
        rf"^[#*_> ]{{0,9}}(?:(?:code|program|python|the) )?(?:{_WORD})[*_ ]{{0,3}}"
        rf"(?:[:：][*_]{{0,3}}|$)\s{{0,9}}([^\s`][^\n]{{0,300}})",
    )
]


def claims(text: str) -> list[str]:
    return [found[1].strip() for pattern in _CLAIMS for found in pattern.finditer(text[-MAX_READ:])][:20]


def notes(claimed: Sequence[str], history: Sequence[Message]) -> list[Note]:
    outputs = [
        output.text
        for message in history
        for call in message.calls
        if call.result
        for output in call.result.outputs
    ]
    printed = " ".join(" ".join(outputs).split())

    def is_invented(claim: str) -> bool:
        if not outputs or has_unknown_figure(claim, history):
            return True
        # It may have been put into other words, but not wholly.
        words = re.findall(r"\w+", claim)
        return bool(words) and not re.search(r"\d", claim) and not any(word in printed for word in words)

    if invented := next(filter(is_invented, filter(None, claimed)), ""):
        start = " ".join(invented.split())
        quoted = start if len(start) <= 60 else start[:59] + "…"
        return [
            Note(
                f"No run printed “{quoted}”. The model wrote that output itself, so do not rely on it.",
                "invented_output",
            )
        ]
    return []
