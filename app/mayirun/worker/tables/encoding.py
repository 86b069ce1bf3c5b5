"""Any text file as UTF-8, judged on all of its bytes.

Exports often hold only a word or two beyond ASCII, too little for statistical detectors. So each usual
encoding is scored on whether those words are spelled as some language spells, and charset-normalizer
is asked when none fits.
"""

from __future__ import annotations

import codecs
import re
import unicodedata
from contextlib import suppress

from .report import Report, Unreadable, quoted

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BLOCK = 1 << 16
_MAX_WORDS = 400
_CLEAR_LEAD = 0.04
_PLAUSIBLE = 0.6

_WESTERN = "äöüßé àâçéèêëîïôùûœ áéíóúñüºª áàâãçéêíóôõúºª àèéìòù åäöé æøåé éèëïö àçèéíïòóú áðéíóúýþæö"
_CENTRAL = "ąćęłńóśźż áčďéěíňóřšťúůýž áäčďéíĺľňóôŕšťúýž áéíóöőúüű čćđšž ăâîşţ äöüßé"
# By how often each is met, which settles ties. Latin encodings list the accented letters of each language.
_LATIN = {
    "cp1252": _WESTERN,
    "cp1250": _CENTRAL,
    "mac-roman": _WESTERN,
    "cp850": _WESTERN,
    "cp1254": "çğıöşüâ",
    "iso8859-2": _CENTRAL,
    "cp1257": "ąčęėįšųūž āčēģīķļņšūž",
}
# Other alphabets list their most frequent letters.
_ALPHABETS = {
    "cp1251": "оеаинтсрвлкмдпуі",
    "koi8-r": "оеаинтсрвлкмдпу",
    "cp866": "оеаинтсрвлкмдпу",
    "cp1253": "αοιετσνηυρπκμλςάέίόή",
    "cp1255": "יוהלארתבמשנםד",
    "cp1256": "اليمونرتبةعدس",
}
# Double-byte encodings give the codes of their everyday characters.
_DOUBLE_BYTE = {
    "cp932": ((0x8140, 0x8396), (0x889F, 0x9872)),
    "gb18030": ((0xA1A1, 0xA3FE), (0xB0A1, 0xD7F9)),
    "cp949": ((0xA1A1, 0xA3FE), (0xB0A1, 0xC8FE)),
    "cp950": ((0xA140, 0xC67E),),
    "euc-jp": ((0xA1A1, 0xA5F6), (0xB0A1, 0xCFD3)),
}
_SIGNS = "€£¥¢§©®™°±²³µ½¼¾×«»¿¡–—‘’“”„…•№\xa0"
_WORD = re.compile(rb"[@-~\x80-\xff]+")


def as_utf8(data: bytes, chosen: str, report: Report) -> bytes:
    """Also drops a BOM and the padding that some programs write at the end."""
    name = chosen or _unicode_form(data)
    if name:
        data = _recoded(data, name)
    elif data.isascii() or _decodes(data, "utf-8"):
        name = "utf-8"
    else:
        _refuse_binary(data)
        name, data = _guess(data, report)
    report.encoding = name
    while data.startswith(codecs.BOM_UTF8):
        data = data[3:]
    data = data.rstrip(b"\0\x1a")
    _refuse_binary(data)
    return data


def _refuse_binary(data: bytes) -> None:
    if (at := data.rstrip(b"\0").find(b"\0")) >= 0:
        line = data.count(b"\n", 0, at) + 1
        raise Unreadable(f"Line {line:,} holds binary data. Save the file again as CSV, or set the encoding.")


def _unicode_form(data: bytes) -> str:
    for bom, name in _BOMS:
        if data.startswith(bom):
            return name
    # Without a BOM, the zero bytes of separators and digits show the width and byte order.
    start = data[:4096].rstrip(b"\0")
    zeros = [start[offset::4].count(0) * 4 / max(len(start), 1) for offset in range(4)]
    if min(zeros[1], zeros[2]) > 0.3 and max(zeros[0], zeros[3]) > 0.8:
        name = "utf-32-le" if zeros[3] > zeros[0] else "utf-32-be"
    elif abs(zeros[0] + zeros[2] - zeros[1] - zeros[3]) > 0.2:
        name = "utf-16-le" if zeros[1] + zeros[3] > zeros[0] + zeros[2] else "utf-16-be"
    else:
        return ""
    return name if _decodes(data, name) else ""


def _recoded(data: bytes, name: str) -> bytes:
    try:
        return data.decode(name).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"Line {line:,} is not valid {name}. Choose another encoding.") from None
    except (LookupError, ValueError):
        raise Unreadable(f"The encoding {quoted(name)} is not known. Try utf-8 or cp1252.") from None


def _decodes(data: bytes, name: str) -> bool:
    decoder = codecs.getincrementaldecoder(name)()
    try:
        for start in range(0, len(data), _BLOCK):
            decoder.decode(data[start : start + _BLOCK], final=start + _BLOCK >= len(data))
    except UnicodeDecodeError:
        return False
    return True


def _odd_words(data: bytes) -> list[bytes]:
    """Distinct words with bytes beyond ASCII, from all over the file."""
    starts = [at for at in range(0, len(data), _BLOCK) if not data[at : at + _BLOCK].isascii()]
    words: dict[bytes, None] = {}
    for start in starts[:: len(starts) // 8 + 1] + starts[-1:]:
        # A block is widened to whole lines so that no character is split.
        begin = data.rfind(b"\n", max(start - _BLOCK, 0), start) + 1 or start
        end = data.find(b"\n", start + _BLOCK, start + 2 * _BLOCK)
        found = _WORD.findall(data[begin : end if end > 0 else start + 2 * _BLOCK])
        words.update(dict.fromkeys(word for word in found if not word.isascii()))
    return list(words)[:: len(words) // _MAX_WORDS + 1]


def _guess(data: bytes, report: Report) -> tuple[str, bytes]:
    words = _odd_words(data)
    broken = [word for word in words if not _decodes(word, "utf-8")]
    if data.startswith(codecs.BOM_UTF8) or len(broken) * 2 <= len(words):
        return "utf-8", _mended(data, report)
    scores = {name: _score(words, name) for name in (*_LATIN, *_DOUBLE_BYTE, *_ALPHABETS)}
    ranked = sorted(scores, key=lambda name: -scores[name])
    if scores[ranked[0]] < _PLAUSIBLE:
        ranked[:0] = _detected(b" ".join(words))
    for name in ranked:
        with suppress(UnicodeDecodeError):
            recoded = data.decode(name).encode()
            break
    score = scores.get(name, 0)
    lead = _CLEAR_LEAD if name in _LATIN or sum(map(len, words)) > 8 else 5 * _CLEAR_LEAD
    example = quoted(broken[0].decode(name, "replace"))
    if score < _PLAUSIBLE:
        report.doubts.add(f"The encoding is a guess: {name} gives {example}. If wrong, set the encoding.")
    for rival in ranked:
        differing = [word for word in words if word.decode(rival, "replace") != word.decode(name, "replace")]
        if differing and score >= _PLAUSIBLE and scores.get(rival, 0) > score - lead:
            ours, theirs = (quoted(differing[0].decode(each, "replace")) for each in (name, rival))
            report.doubts.add(
                f"The encoding was taken as {name}, giving {ours}. "
                f"If that should be {theirs}, set the encoding to {rival}."
            )
            break
    return name, recoded


def _mended(data: bytes, report: Report) -> bytes:
    """UTF-8 with stray bytes, as when rows from two programs were joined."""
    text = data.decode("utf-8", "surrogateescape")
    stray = re.compile("[\udc80-\udcff]")
    mended = stray.sub(lambda byte: bytes([ord(byte[0]) & 0xFF]).decode("cp1252", "replace"), text)
    if first := stray.search(text):
        example = quoted(mended[max(first.start() - 10, 0) : first.end() + 10])
        report.doubts.add(
            f"The file is UTF-8 except in places such as {example}, read as cp1252. "
            "If wrong, set the encoding."
        )
    return mended.encode()


def _detected(sample: bytes) -> list[str]:
    try:
        from charset_normalizer import from_bytes
    except ImportError:
        return []
    names = [match.encoding.replace("_", "-") for match in from_bytes(sample)]
    return [name for name in names if not name.startswith("utf")][:1]


def _score(words: list[bytes], name: str) -> float:
    """About 1 when the words look like real ones in this encoding, 0 when they do not."""
    try:
        texts = [word.decode(name)[:60] for word in words]
    except UnicodeDecodeError:
        return -1
    if name in _LATIN:
        languages = [set(letters) for letters in _LATIN[name].split()]
        fits = [[_latin_fit(text, letters) for letters in languages] for text in texts]
        # Lists of names mix languages, so one language for the whole file counts for only a part.
        return (0.8 * sum(map(max, fits)) + 0.2 * max(map(sum, zip(*fits)))) / len(texts)
    fit = _double_byte_fit if name in _DOUBLE_BYTE else _alphabet_fit
    score = sum(fit(text, name) for text in texts) / len(texts)
    if name == "cp949" and sum(map(len, texts)) > 4:
        return (
            score * 1.02
        )  # Hangul's codes are everyday Chinese ones too, but Chinese soon strays from them.
    return score * 0.95 if name in _ALPHABETS and name != "cp1251" else score


def _cased_as_a_word(text: str) -> bool:
    letters = text.replace("ß", "")
    pairs = zip(letters, letters[1:])
    return not any(a.islower() and b.isupper() and not (a + b).isascii() for a, b in pairs)


def _latin_fit(text: str, letters: set[str]) -> float:
    odd = [char for char in text if not char.isascii() and char not in _SIGNS]
    if not all(set(char.lower()) <= letters or char == "İ" for char in odd) or not _cased_as_a_word(text):
        return 0
    if re.search(
        rf"[^\W\d_][{_SIGNS}](?<![’–—\xa0])[^\W\d_]|[a-z][¿¡„£¥¢§±¼¾]|[¼½¾³²][a-z]|[{_SIGNS}]{{3}}", text
    ):
        return 0.1
    if len(re.findall(r"[^\x00-\x7f]", text)) > 1 + (not odd) and not re.search("[A-Za-z]", text):
        return 0.3
    # Each of these is possible, but is more often a letter of another encoding.
    vowel = re.search("[aeiouyæøœıß]", unicodedata.normalize("NFD", text.lower()))
    if (
        re.search(r"^[^\x00-\x7f][A-Z][a-z]|[A-Za-z][–—][a-z]|^[ßº]", text)
        or odd == [text]
        or (odd and not vowel)
    ):
        return 0.7
    return 0.97 if re.search("[ðþÐÞ]", text) else 1  # Turkish, with these same bytes, is met more often.


def _alphabet_fit(text: str, name: str) -> float:
    odd = [char for char in text if not char.isascii() and char not in _SIGNS]
    if not odd:
        return 0.5 if re.search("[A-Za-z]", text) else 0.9
    script = unicodedata.name(_ALPHABETS[name][0]).split()[0]
    foreign = not all(char.isalpha() and unicodedata.name(char).startswith(script) for char in odd)
    if foreign or re.search("[A-Za-z]", text) or not _cased_as_a_word(text):
        return 0
    frequent = sum(char.lower() in _ALPHABETS[name] for char in odd) / len(odd)
    cased = text.istitle() or text.islower()
    return (0.55 + 0.4 * frequent + 0.05 * cased) * (1 if len(odd) > 1 else 0.6)


def _double_byte_fit(text: str, name: str) -> float:
    odd = [char for char in text if not char.isascii()]
    codes = [int.from_bytes(char.encode(name, "replace"), "big") for char in odd]
    everyday = sum(any(low <= code <= high for low, high in _DOUBLE_BYTE[name]) for code in codes)
    share = everyday / max(len(odd), 1)
    if len(odd) == 1 and re.search("[A-Za-z]", text):
        return 0.4 * share
    return share * 0.98
