"""The execute-tool tag, whose input attribute holds code that is often not escaped.

A quote ends the input when the code before it gives it no other job and what follows looks like the rest
of a tag. Escapes are undone only on evidence that they are the tag's and not the code's.
"""

import html
import re
from contextlib import suppress

from mayirun.toolcalls.cursor import CallTooLong, Reading, StreamCursor
from mayirun.toolcalls.events import Found
from mayirun.toolcalls.literals import BadLiteral, UnfinishedLiteral, expect
from mayirun.toolcalls.parse_attempt import NotACall, ParseAttempt
from mayirun.toolcalls.quotes import QuoteTracker, is_javascript

OPENER = "<execute-tool"
MAX_INVENTED = 200  # How much of a made-up result is dropped before the rest counts as prose.
_CLOSER = "</execute-tool>"
_ENDS = (">", "/>")
_ATTRIBUTES = ("output=", "errors=", "timedOut=", "name=")
_ENTITY = re.compile(r"&(?:quot|apos|amp|lt|gt|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});")
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}


def read_tag(attempt: ParseAttempt) -> Reading[None]:
    cursor = attempt.cursor
    if not (yield from cursor.read_while(r"\s")) and (yield from cursor.peek()):
        raise NotACall
    code = None
    while code is None or not attempt.name:
        yield from cursor.read_while(r"[\s,]")
        if (code is not None or attempt.name) and (yield from cursor.peek_marker(*_ENDS)):
            break
        attribute = yield from cursor.read_while(r"\w")
        yield from expect(cursor, "=")
        attempt.begin()
        quote = yield from expect(cursor, '"', "'")
        if attribute == "input":
            code = yield from _input(attempt, quote)
            continue
        text = yield from cursor.read_while(f"[^{quote}]")
        yield from expect(cursor, quote)
        if attribute == "name":
            attempt.named(text if text in attempt.tools else text.strip().lower())
    if code is None:
        raise BadLiteral('The tag has no input attribute; put the code in input="...".')
    if attempt.name in attempt.tools:
        attempt.report(Found(attempt.name, {"code": code}, attempt.dialect))
    else:
        attempt.found()
    yield from _skip_remainder(cursor)


def _skip_remainder(cursor: StreamCursor) -> Reading[None]:
    with suppress(CallTooLong), cursor.limited_to(MAX_INVENTED):
        yield from cursor.read_while(r"[\s,]")
        if not (yield from cursor.accept(*_ENDS)) and (yield from cursor.peek_marker(*_ATTRIBUTES)):
            cursor.take(len((yield from cursor.until(('">', '"/>', '" />', "'>", "'/>", _CLOSER)))))
        elif (yield from cursor.ends_within(*_ENDS, *_ATTRIBUTES)):
            yield from cursor.read_while(r"\S")


def _input(attempt: ParseAttempt, quote: str) -> Reading[str]:
    cursor = attempt.cursor
    decoder = _InputDecoder(quote, javascript=is_javascript(attempt.name))
    while stop := (yield from cursor.until((quote, "\\", "&", _CLOSER), decoder.add)):
        if stop == _CLOSER and not decoder.quotes.inside:
            break
        token = cursor.take()
        if stop == "\\":
            token += "" if (yield from cursor.peek()) == "&" else cursor.take()
        elif stop == "&":
            token += yield from cursor.read_while(r"[\w#]")
            token += yield from cursor.accept(";")
        elif stop == quote and (yield from _ends_input(attempt, decoder.quotes)):
            break
        decoder.add(token)
    code = decoder.code()
    attempt.arguments = {"code": code}
    if not stop:
        raise UnfinishedLiteral
    return code


def _ends_input(attempt: ParseAttempt, quotes: QuoteTracker) -> Reading[bool]:
    """Whether the quote just read is the attribute's own."""
    cursor = attempt.cursor
    is_stray = not quotes.inside and not quotes.may_open_string
    certain = is_stray and not quotes.depth
    likely = is_stray or quotes.at_statement or quotes.in_comment
    with cursor.lookahead(), cursor.complete_if(certain and attempt.name in attempt.tools):
        gap = yield from cursor.read_while(r"[ \t]")
        if certain and ((yield from cursor.peek()) in ("\r", "\n") or (gap and quotes.after_bracket)):
            return True
        gap += yield from cursor.read_while(r"\s")
        if (yield from cursor.ends_within(*_ENDS, *_ATTRIBUTES, _CLOSER)):
            complete = not quotes.inside and not quotes.depth and not quotes.wants_operand
            return certain or ((likely or complete) and not cursor.cut)
        if (yield from cursor.peek_marker(_CLOSER)):
            return True
        if (yield from cursor.accept(*_ENDS)):
            return likely or (yield from _nothing_follows(cursor, quotes))
        if certain and (yield from cursor.accept(",")):
            gap += "," + (yield from cursor.read_while(r"\s"))
            if (yield from cursor.ends_within(*_ATTRIBUTES)):
                return True
        if "\n" in gap and not certain:
            return False  # A line of code may well start with output=.
        if likely:
            return bool((yield from cursor.peek_marker(*_ATTRIBUTES)))
        # In print(" output=", x) the quote opens a string; anywhere else this is not code.
        in_code = quotes.in_multiline or (not quotes.inside and (quotes.depth or quotes.wants_operand))
        return bool(gap and not in_code and (yield from cursor.peek_marker('output="', "output='")))


def _nothing_follows(cursor: StreamCursor, quotes: QuoteTracker) -> Reading[bool]:
    """After a `">` that could be part of the code: does the tag end here all the same?"""
    yield from cursor.read_while(r"[ \t\r]")
    if (yield from cursor.peek()) == "\n" and not quotes.in_multiline:
        return True
    yield from cursor.skip_spaces()
    return bool((yield from cursor.peek_marker(_CLOSER))) or (
        not (yield from cursor.peek()) and not cursor.cut
    )


class _InputDecoder:
    """The attribute's text, given as plain runs, quotes, backslash pairs and entities."""

    def __init__(self, quote: str, *, javascript: bool) -> None:
        self.quotes = QuoteTracker(javascript=javascript)
        self._quote = quote
        self._javascript = javascript
        self._tokens: list[str] = []
        self._decoded: list[str] = []
        self._backslashes = False  # The tag's own escapes are in use.
        self._entities = False
        self._multiline = False
        self._opener = ""  # The token that opened the current string.

    def add(self, token: str) -> None:
        self._tokens.append(token)
        self._multiline |= "\n" in token
        if _ENTITY.fullmatch(token):
            self._entities |= not self.quotes.inside
            text = html.unescape(token) if self._entities else token
        else:
            text = self._unescaped(token) if len(token) == 2 and token[0] == "\\" else token
        self._decoded.append(text)
        for char in text:
            outside = not self.quotes.inside
            self.quotes.feed(char)
            if outside:
                self._opener = char if text == token else token

    def code(self) -> str:
        """Decode again from the start, since evidence found late also holds for what came before."""
        raw = "".join(self._tokens)
        well_formed = (
            not any(sign in _ENTITY.sub("", raw) for sign in "<&") and self._quote not in self._tokens
        )
        backslashes = self._replay(entities=self._entities or well_formed, backslashes=False)._backslashes
        return "".join(self._replay(entities=self._entities or well_formed, backslashes=backslashes)._decoded)

    def _replay(self, *, entities: bool, backslashes: bool) -> "_InputDecoder":
        decoder = _InputDecoder(self._quote, javascript=self._javascript)
        decoder._entities, decoder._backslashes, decoder._multiline = entities, backslashes, self._multiline
        for token in self._tokens:
            decoder.add(token)
        return decoder

    def _unescaped(self, pair: str) -> str:
        quotes, char = self.quotes, pair[1]
        if not quotes.inside:
            self._backslashes |= char in "nrt\"'"
        elif quotes.in_comment:
            self._backslashes |= char == "n" and not self._multiline
        elif self._opener == self._quote:
            return pair  # Whoever left this string's quote bare escaped nothing inside it.
        if not self._backslashes:
            return pair
        if char in _CONTROLS:
            in_line = quotes.inside and not quotes.in_multiline and not quotes.in_comment
            return pair if in_line else _CONTROLS[char]
        if char in "\"'":
            return pair if quotes.inside and self._opener == char else char
        return char if char == "\\" else pair
