"""Why work is refused or stopped."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any


class InputError(ValueError):
    """The user's config, data or arguments are wrong. The message names the cause."""


class RunFailed(RuntimeError):
    """A provider, signal or program broke. Nothing was scored for it; `results` holds the runs that had finished."""

    def __init__(self, message: str, results: Any = None) -> None:
        super().__init__(message)
        self.results = results


class Declined(Exception):
    """The program chose not to answer. `how` is `abstain` or `hand_over`."""

    def __init__(self, how: str) -> None:
        super().__init__(how)
        self.how = how


class Stop(BaseException):
    """Ends a search or a run.

    Not an `Exception`, because DSPy, GEPA and users' programs catch those and turn them into a score of zero.
    """


class SearchOver(Stop):
    """The search may do no more. Its incumbent stands, and is scored."""


class Capped(Stop):
    """The next call does not fit under the experiment's `max_usd`."""


class Failed(Stop):
    """A provider, signal or program broke in a way that must not be scored."""


class Cancelled(Stop):
    """Other work has stopped the run."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """An error for a name that is not among `valid`, pointing to the nearest one."""
    choices = list(valid)
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(choices)}." if 0 < len(choices) <= 30 else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{listing}")


def missing_extra(what: str, extra: str) -> str:
    """It never says to install by name, since that name on the package index is another project's."""
    return (
        f"{what} needs the extra `{extra}`. In a clone, run: pip install '.[{extra}]'. Without one, give the "
        f"repository's URL: pip install 'selfevolve[{extra}] @ git+URL'."
    )


def require_extra(what: str, extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise InputError(missing_extra(what, extra))
