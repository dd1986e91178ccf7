"""What one value in a record is: missing, true or false, a number, or text."""

import math
import re
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from selfevolve.data.splits import text_key

Scalar = bool | int | float | str
BOOLEANS = {"true": True, "false": False}

_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)


def plain(value: Any) -> Scalar | None:
    """As a built-in type, and None if it is missing. Anything that is no number counts as its text."""
    if value is None or type(value) in (str, int, bool):
        return value  # type: ignore[no-any-return]
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        return None if math.isnan(value) else float(value)
    return None if pd.isna(value) is True else str(value)


def as_number(value: Scalar | None) -> float:
    """NaN, which fails every comparison, unless it is a number or text that spells one."""
    if value is None or (isinstance(value, str) and not _PLAIN_NUMBER.fullmatch(value)):
        return math.nan
    return float(value)


def likeness(value: Scalar) -> str:
    """Equal for values that differ only in letter case, spacing or Unicode form."""
    return text_key([str(value)])


def tidy(number: float) -> int | float:
    return int(number) if abs(number) < 2**53 and number == int(number) else float(number)
