"""Takes the user's data out of an exception's message. Only what is known to be no data stays in."""

from __future__ import annotations

import builtins
import re
import string

GAP = "…"

_LONGEST_MESSAGE = 600
_QUOTED = r"""(?<!\w)b?(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)"""
_PIECE = re.compile(rf"(?P<quoted>{_QUOTED})|(?P<bare>(?:(?!{_QUOTED})\S)+)")
_WORD = re.compile(r"\d+(?:[-.,:/]\d+)+|\w+")  # a date or a decimal is one word, not several small numbers
_LITERAL = re.compile(r"""'([^'\n]*)'|"([^"\n]*)\"""")
_OPERATOR = re.compile(r"[<>=!]=|[<>]")
_TYPES = """
    NoneType None NaN nan NaT NA inf function method module generator builtin_function_or_method dict_keys dict_values
    dict_items coroutine async_generator list_iterator deque defaultdict Counter PosixPath Match Pattern
    datetime date time timedelta Decimal DataFrame Series Index RangeIndex DatetimeIndex MultiIndex Timestamp
    Timedelta Categorical DataFrameGroupBy SeriesGroupBy LazyFrame Expr ndarray numpy np pandas pd polars dtype string
    category int8 int16 int32 int64 uint8 float32 float64 Int64 Float64 String datetime64 timedelta64 i64 f64 utf ascii
"""
# The words of Python's own messages and of compiled libraries', whose wording cannot be read from a frame.
_COMMON = """
    a accessor after all allowed already ambiguous an and any are argument arguments array arrays as assign assignment
    associated at attribute available await awaited axis base be because been before between block boolean bounds
    broadcast but buffer by byte bytes call callable called can cannot cast changed char character closed codec coerce
    column columns compare comparison concatenate contain continuation conversion convert could data day decode defined
    delimiter depth dictionary did dimension dimensional dimensions directory division do does doesn domain double
    duplicate during element elements empty enclosed encode end enough error errno exceeded exist expected expecting
    expression extra failed few field fields file finite for forgot format found from function given got has have
    identifier if implemented import in incompatible indent indentation indented index indexed indices infinity input
    instance instances instead integer integers interpreted into invalid is isn it item items iterable iteration
    iterator its key keys keyword label labels large length level like line literal local long loop many mapping match
    matching math maximum mean mismatch missing mode modulo month more multiple multiply must name named names negative
    never no non not number numbers numeric object objects of on one only operand operands operation operator or out
    outside parentheses parse parsed pattern perhaps position positional property quotes range real recursion reduction
    remains required reshape row rows s safely same scalar scalars sequence shape shapes should signature size slice
    slices specifier start statement string strings subscriptable such support supported syntax t take takes than that
    the this time to together token tokenizing too truth type types ufunc unable unconverted unexpected unhashable
    unindent unknown unmatched unpack unsupported unterminated use used valid value values variable was were when where
    which while with without you zero access offset naive aware subtract comma saw
"""
_KNOWN_TYPES = frozenset([*_TYPES.split(), *(name for name, held in vars(builtins).items() if isinstance(held, type))])
_KNOWN_WORDS = frozenset(_COMMON.split())


class Redactor:
    """`public` is all that the worker reads anyway: the code, and the variables' types and column names."""

    def __init__(self, public: str) -> None:
        literals = {single or double for single, double in _LITERAL.findall(public)}
        self._names = {*_WORD.findall(public), *literals, *_KNOWN_TYPES} - {""}

    def redacted(self, message: str, *, wording: str = "") -> str:
        """`wording` is the text from which the library that raised it makes its messages."""
        words = self._names.union(_WORD.findall(wording), _KNOWN_WORDS)
        text = " ".join(self._within(message[:_LONGEST_MESSAGE], words).split())
        return re.sub(rf"{GAP}(?: {GAP})+", GAP, text)

    def _within(self, text: str, words: set[str]) -> str:
        def kept(piece: re.Match[str]) -> str:
            if piece["quoted"]:
                return self._quoted(piece["quoted"].removeprefix("b"), words)
            before = text[: piece.start()].rstrip()
            return _bare(piece["bare"], words, starts_a_sentence=not before or before.endswith((".", "]")))

        return _PIECE.sub(kept, text)

    def _quoted(self, quoted: str, words: set[str]) -> str:
        quote = quoted[0]
        inside = quoted[1:-1]
        is_a_type = all(part in _KNOWN_TYPES for part in inside.split("."))
        if inside in self._names or is_a_type or _OPERATOR.fullmatch(inside):
            return quoted
        is_a_message = re.search(_QUOTED, inside)  # a KeyError puts all of its text in quotes
        return f"{quote}{self._within(inside, words) if is_a_message else GAP}{quote}"


def _bare(piece: str, words: set[str], *, starts_a_sentence: bool) -> str:
    if starts_a_sentence and piece.istitle():
        words = words | {word.title() for word in _WORD.findall(piece.lower()) if word in words}
    is_known = words.issuperset(_WORD.findall(piece)) and set(_WORD.sub("", piece)) <= set(string.punctuation)
    if is_known:
        return piece
    return GAP + piece[len(piece.rstrip(")],:")) :]
