"""TeX as MathML that is safe to put on the page.

latex2mathml's own serialiser lets markup in the TeX through, so its tree is written out here, with only
known elements and attributes.
"""

import functools
import re
import unicodedata
from html import escape, unescape
from xml.etree.ElementTree import Element

MAX_TEX = 2_000  # characters
MAX_DEPTH = 40  # elements
_ARGUMENTS = dict.fromkeys(["mfrac", "mroot", "msub", "msup", "munder", "mover"], 2)
_ARGUMENTS |= {"msubsup": 3, "munderover": 3}
_TAGS = {*_ARGUMENTS, "mi", "mn", "mo", "mtext", "mspace", "mrow", "msqrt", "mstyle", "mpadded", "mphantom"}
_TAGS |= {"menclose", "mtable", "mtr", "mtd"}
_SWITCH = "true|false"
_LENGTH = r"0|[0-3]?(?:\.[0-9]+)?(?:em|ex|pt|px)"  # Too short to cover the page.
_ATTRIBUTES = {
    **dict.fromkeys(["accent", "accentunder", "displaystyle", "fence", "largeop", "movablelimits"], _SWITCH),
    **dict.fromkeys(["linethickness", "lspace", "rspace", "minsize", "maxsize", "width"], _LENGTH),
    "stretchy": _SWITCH,
    "columnalign": "left|center|right",
    "form": "prefix|infix|postfix",
    "mathvariant": "normal",
    "notation": "[a-z ]+",
    "scriptlevel": "[012]",
}
# A few macros can expand to more than memory holds.
_MACROS = re.compile(r"\\(?:(?:re)?new(?:command|environment)|def|DeclareMathOperator)")
_ROW_GAP = re.compile(r"(\\\\)\[[-0-9. ]+(?:pt|em|ex|mm|cm)\]")  # The library would print it.
_THOUSANDS = re.compile(r"(?<=\d)\{,\}(?=\d)")  # And it would put a space after this comma.
_ENVIRONMENTS = re.compile(r"(\\(?:begin|end)\s*)\{(?:align(?:ed)?|eqnarray\*?)\}")


@functools.lru_cache(maxsize=128)  # A growing reply's last lines are rendered again and again.
def mathml(tex: str, displayed: bool) -> str:
    """Empty if the TeX is bad or past a limit."""
    from latex2mathml.converter import convert_to_element

    bare = re.sub(r"\\.", "", tex, flags=re.DOTALL)
    if not tex.strip() or len(tex) > MAX_TEX or _MACROS.search(tex) or bare.count("{") != bare.count("}"):
        return ""
    # Models mean a percentage, and a comment would hide the rest of the line.
    source = _ENVIRONMENTS.sub(r"\1{align*}", re.sub(r"(?<!\\)%", r"\\%", tex))
    source = _THOUSANDS.sub(r"\\text{,}", _ROW_GAP.sub(r"\1", source))
    try:
        root = convert_to_element(source, display="block" if displayed else "inline")
        inner = "".join(_written(child, 1) for child in root)
    except Exception:  # The library's errors share no base, and bad TeX also trips it up in other ways.
        return ""
    return f'<math display="block" tabindex="0">{inner}</math>' if displayed else f"<math>{inner}</math>"


def _written(element: Element, depth: int) -> str:
    text = unescape(element.text or "")
    unknown_command = element.tag == "mi" and re.match(r"\\[A-Za-z]", text)
    if depth > MAX_DEPTH or unknown_command or len(element) < _ARGUMENTS.get(element.tag, 0):
        raise ValueError
    if variant := element.get("mathvariant"):
        text = "".join(_styled(character, variant) for character in text)
    tag = element.tag if element.tag in _TAGS else "mrow"
    attributes = "".join(
        f' {name}="{value}"'
        for name, value in element.attrib.items()
        if name in _ATTRIBUTES and re.fullmatch(_ATTRIBUTES[name], value)
    )
    children = "".join(_written(child, depth + 1) for child in element)
    return f"<{tag}{attributes}>{escape(text)}{children}</{tag}>"


def _styled(character: str, variant: str) -> str:
    """Chromium ignores `mathvariant`, so bold and other letters are spelled with their own code points."""
    name = re.sub("^(LATIN|GREEK) | LETTER", "", unicodedata.name(character, "")).strip()
    style = variant.upper().replace("BOLD-", "BOLD ")
    for spelling in (f"MATHEMATICAL {style} {name}", f"{style} {name}"):
        try:
            return unicodedata.lookup(spelling)
        except KeyError:
            continue
    return character
