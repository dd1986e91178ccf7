"""Reads answers out of text, and compares them."""

import re
import unicodedata
from collections import Counter
from decimal import Decimal

_NUMBER = re.compile(
    r"(?=[-\u2212$\u20ac\u00a3\d.])"  # Only for speed: it skips the letters at once.
    r"(?P<sign>(?<![\w)])[-\u2212])?[$\u20ac\u00a3]?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,3}\b)?|(?<![\w.])\.\d+)"
    r"(?:/(?P<denominator>0*[1-9]\d*))?"
)
_SPACED = re.compile(r"^-?\d{1,3}(\s\d{3})+(?=([.,]\d+)?\D*$)|(?<=\d)[\u00a0\u202f](?=\d{3}\b)")
_DECIMAL_COMMA = re.compile(r"(?<![\d.,])(\d{1,3}(\.\d{3})+,\d+|0,\d+|\d+,(\d{1,2}|\d{4,}))(?!,?\d)")


class _WithoutPunctuation(dict[int, int | None]):
    """A table for `str.translate`, filled as characters are met."""

    def __missing__(self, code: int) -> int | None:
        self[code] = None if unicodedata.category(chr(code))[0] == "P" or chr(code) in "$+<=>^`|~" else code
        return self[code]


_WITHOUT_PUNCTUATION = _WithoutPunctuation()


def normalise_answer(text: str) -> str:
    """As SQuAD does it: without letter case, punctuation, English articles or extra space."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    words = folded.translate(_WITHOUT_PUNCTUATION).split()
    # The answer `A` to a multiple-choice question, or `+`, must not equal an empty one.
    return " ".join([word for word in words if word not in ("a", "an", "the")] or words or folded.split())


def token_f1(answer: str, gold: str) -> float:
    return overlap_f1(normalise_answer(answer).split(), normalise_answer(gold).split())


def overlap_f1(answer: list[str], gold: list[str]) -> float:
    shared = (Counter(answer) & Counter(gold)).total()
    return 2 * shared / (len(answer) + len(gold)) if answer or gold else 1.0


def with_decimal_points(text: str) -> str:
    """Rewrites the numbers that cannot be English ones: `14,60`, `1.234,567` and `1 200`, though not `1,234`."""
    text = _SPACED.sub(lambda found: re.sub(r"\s", "", found.group()), text.strip())
    return _DECIMAL_COMMA.sub(lambda found: found.group().replace(".", "").replace(",", "."), text)


def last_number(text: str) -> Decimal | None:
    """Reads `1,234.5`, `-$3`, `2e-3` and `3/4`. A comma groups thousands, and is never a decimal mark."""
    matches = list(_NUMBER.finditer(text))
    if not matches:
        return None
    sign, digits, denominator = matches[-1].groups()
    number = Decimal("-" * bool(sign) + digits.replace(",", ""))
    return number / Decimal(denominator) if denominator else number
