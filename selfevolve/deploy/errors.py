"""Why a change of champion, or a served request, did not go through."""

from selfevolve.core.errors import RunFailed


class Refused(RunFailed):
    """The gate said no, there is nothing to roll back to, or another change came first. Nothing was changed."""


class Unavailable(RunFailed):
    """The champion's model, or a service that it calls, gave no answer."""


class CapReached(RunFailed):
    """The request does not fit under the day's spending cap."""


def without_advice(outage: BaseException) -> str:
    """The meter's advice is for an experiment."""
    return str(outage).removesuffix(" Run again to go on from here.")
