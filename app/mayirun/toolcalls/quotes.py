"""Follows Python or JavaScript just far enough to know whether a point is inside a string or comment.

The code may be broken, so every state but a multi-line string or comment ends with its line.
"""

_MULTILINE = ('"""', "'''", "`", "/*")
_BEFORE_OPERAND = {"return", "yield", "in", "is", "not", "and", "or", "if", "elif", "else", "while", "assert"}
_BEFORE_OPERAND |= {"case", "match", "of", "typeof", "throw", "await", "from", "import"}
_STRING_PREFIXES = {"r", "f", "b", "u", "t", "rb", "br", "rf", "fr"}
_LONGEST_WORD = 8


def is_javascript(*names: str) -> bool:
    return any(name.lower().endswith(("js", "javascript", "typescript")) for name in names)


class QuoteTracker:
    def __init__(self, *, javascript: bool) -> None:
        self.inside = ""  # What opened the current string, comment or regular expression.
        self.depth = 0  # Open brackets.
        self._javascript = javascript
        self._token = "\n"  # The last word or sign outside strings and comments.
        self._recent = ""  # The last three characters since the current string or comment opened.
        self._escaped = False
        self._slash = False  # JavaScript's slash needs the next character to tell what it starts.

    @property
    def in_multiline(self) -> bool:
        return self.inside in _MULTILINE

    @property
    def in_comment(self) -> bool:
        return self.inside in ("#", "//")

    @property
    def at_statement(self) -> bool:
        return self._token in ("\n", ";") and not self.depth and not self.inside

    @property
    def after_bracket(self) -> bool:
        return self._token in (")", "]", "}")

    @property
    def wants_operand(self) -> bool:
        last = self._token[-1]
        return self._token in _BEFORE_OPERAND or not (last.isalnum() or last in "_)]}'\"`")

    @property
    def may_open_string(self) -> bool:
        prefixed = self._token.lower() in _STRING_PREFIXES and self._recent[-1:].isalpha()
        return self.wants_operand or prefixed or self._recent[-2:] in ('""', "''")

    def feed(self, text: str) -> None:
        for char in text:
            if self._slash:
                self._slash = False
                if char in "/*":
                    self.inside, self._recent = "/" + char, ""
                    continue
                self.inside, self._token = "/" if self.wants_operand else "", "/"
            if self.inside:
                self._enclosed(char)
            else:
                self._code(char)

    def _code(self, char: str) -> None:
        before, self._recent = self._recent, self._recent[-2:] + char
        if char.isalnum() or char == "_":
            joined = before[-1:].isalnum() or before.endswith("_")
            self._token = (self._token + char)[:_LONGEST_WORD] if joined else char
        elif char in "'\"" or (char == "`" and self._javascript):
            triple = before == char * 2 and not self._javascript
            self.inside, self._token, self._recent = char * 3 if triple else char, char, ""
        elif char == "#" and not self._javascript:
            self.inside = char
        elif char == "/" and self._javascript:
            self._slash = True
        elif char not in " \t\r":
            self._token = char
            self.depth = max(0, self.depth + (char in "([{") - (char in ")]}"))

    def _enclosed(self, char: str) -> None:
        if self._escaped:
            self._escaped, self._recent = False, "\\"
        elif char == "\n" and not self.in_multiline:
            self.inside, self._token, self._recent = "", char, ""
        elif self.in_comment:
            return
        elif char == "\\" and self.inside != "/*":
            self._escaped = True
        elif (self.inside, char) in (("/", "["), ("[", "]")):
            self.inside = "[" if char == "[" else "/"  # A slash in a character class ends nothing.
        else:
            self._recent = self._recent[-2:] + char
            if self.inside != "[" and self._recent.endswith(self.inside[::-1]):
                # An empty string is remembered, because one more quote makes it a triple one.
                self._recent = char * 2 if self._recent == char else ""
                self._token = self._token if self.inside == "/*" else '"'
                self.inside = ""
