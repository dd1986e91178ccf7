"""The one path of every model call: replay it, or reserve, send, retry and record it.

It knows nothing of transports or prompts. `calls.py` describes DSPy's requests to it.
"""

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

from selfevolve.archive.database import ArchiveAway
from selfevolve.archive.ledger import Ledger, Recorded
from selfevolve.core.budget import Account, Amount
from selfevolve.core.content import digest
from selfevolve.core.errors import Cancelled, InputError, Stop
from selfevolve.models import outages
from selfevolve.models.connect import Role
from selfevolve.models.limits import Limits, ProcessLimits

Reply = dict[str, Any]

WINDING_DOWN = "Stopping once the calls in flight are recorded. Ctrl-C again quits now."
_SECONDS_BETWEEN_WRITES = 0.5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    endpoint: str
    model: str
    request: dict[str, Any]
    repeatable: bool  # At temperature 0, asking again is not a new sample.
    worst: Amount
    concurrency: int
    retries: int
    send: Callable[[str], Reply]  # One attempt, given the call's identity.
    cost: Callable[[Reply], Amount | None]  # None if the reply reports no usage.


@dataclass
class Caller:
    """On whose behalf calls are made: one job of one run, in one role."""

    run: str
    seed: int
    role: Role
    account: Account
    asked: Counter[str] = field(default_factory=Counter)
    steps: int = 0


class TooManySteps(RuntimeError):
    """The program's own failure, which scores zero."""


@dataclass(frozen=True)
class Manner:
    """How a meter departs from an experiment's ways."""

    scope: str = ""  # Calls are replayed only within their scope, so a new one gets new answers.
    most_retries: float = math.inf
    most_steps: float = math.inf  # the program's calls in one rollout


_USUAL = Manner()


class Meter:
    """Without a ledger, calls are capped and counted, and neither recorded nor replayed."""

    def __init__(
        self,
        ledger: Ledger | None,
        limits: Limits,
        experiment: str,
        tell: Callable[[str], None] = _log.warning,
        manner: Manner = _USUAL,
    ) -> None:
        self._manner = manner
        self._tell, self._told_at = tell, -math.inf
        self.limits = limits
        self._ledger, self._experiment = ledger, experiment
        self._stopped = threading.Event()
        self._reason: Stop | None = None
        self._counting = threading.Lock()
        self._in_flight: set[str] = set()
        self._is_keeping_replies = False
        self.replayed: dict[str, set[str]] = defaultdict(set)  # by run, the keys of paid calls that it replayed

    @classmethod
    def capped(
        cls,
        ledger: Ledger,
        experiment: str,
        max_usd: float,
        tell: Callable[[str], None] = _log.warning,
        manner: Manner = _USUAL,
    ) -> Self:
        """For one process. What was billed to the experiment before counts against the cap."""
        return cls(ledger, ProcessLimits(max_usd, sum(ledger.billed(experiment).values())), experiment, tell, manner)

    def stop(self, cause: BaseException) -> None:
        """Refuses every later call. Those in flight finish and are recorded."""
        reason = cause if isinstance(cause, Stop) else Cancelled("the run was stopped")
        if self._reason is None and isinstance(cause, KeyboardInterrupt) and self._in_flight:
            self._tell(WINDING_DOWN)
        self._reason = self._reason or reason
        self._stopped.set()

    def check(self) -> None:
        if self._reason is not None:
            raise type(self._reason)(*self._reason.args)

    def complete(self, call: Call, caller: Caller) -> Reply:
        with caller.account.excused():
            return self._complete(call, caller)

    def _complete(self, call: Call, caller: Caller) -> Reply:
        self.check()
        caller.steps += 1
        if caller.role == "task" and caller.steps > self._manner.most_steps:
            raise TooManySteps(f"The program needs more than max_steps ({self._manner.most_steps}) model calls.")
        key = self._identity(call, caller)
        caller.account.reserve(call.worst)
        used, replayed_seconds = None, 0.0
        try:
            with self.limits.claim(key) if self._ledger else nullcontext():
                recorded = self._ledger.find(key) if self._ledger else None
                reply, seconds = recorded or self._send_until_answered(call, caller, key)
            used = call.cost(reply) or call.worst
            replayed_seconds = seconds if recorded else 0.0
            if recorded and used.usd:
                self.replayed[caller.run].add(key)
            caller.account.model_seconds += seconds
            receipt = {"key": key, "role": caller.role, "model": call.model, "seconds": seconds}
            caller.account.receipts.append(receipt | used._asdict())
            return reply
        except Stop as reason:
            self.stop(reason)
            raise
        finally:
            caller.account.release(call.worst, used, replayed_seconds)

    def _identity(self, call: Call, caller: Caller) -> str:
        request = digest([call.endpoint, call.request, *filter(None, [self._manner.scope])], 32)
        if call.repeatable:
            return request if caller.role == "task" else digest([request, caller.seed, caller.account.sample], 32)
        with self._counting:
            caller.asked[request] += 1
            return digest([request, caller.seed, caller.account.sample, caller.asked[request]], 32)

    def _send_until_answered(self, call: Call, caller: Caller, key: str) -> Recorded:
        attempts = 0
        # The slot is kept while waiting to retry, so an endpoint in trouble gets fewer calls, not more.
        with self.limits.slot(call.endpoint, call.concurrency):
            while True:
                try:
                    return self._send(call, caller, key)
                except InputError as error:
                    raise outages.failure(error, call.model, 1) from None
                except Exception as error:
                    attempts += 1
                    if fault := outages.programs_fault(error):
                        raise fault from None
                    if not outages.is_passing(error) or attempts > min(call.retries, self._manner.most_retries):
                        raise outages.failure(error, call.model, attempts) from None
                    if attempts > 3 and time.monotonic() - self._told_at > outages.LONGEST_WAIT + 1:
                        self._told_at = time.monotonic()
                        self._tell(f"Retrying {call.model}: {outages.detail(error)}")
                    self._stopped.wait(outages.wait_before_retry(error, attempts - 1))

    def _send(self, call: Call, caller: Caller, key: str) -> Recorded:
        entry: dict[str, Any] = {"key": key, "experiment": self._experiment, "run": caller.run, "role": caller.role}
        entry |= {"model": call.model, "request": call.request}
        self.limits.reserve(call.worst.usd)
        billed, entry["created"] = 0.0, time.time()
        # A priced call is written first, so that it stays on the bill at its reservation if its outcome is never known.
        priced_ledger = self._ledger if call.worst.usd else None
        try:
            self.check()
            self._in_flight.add(key)
            if priced_ledger:
                priced_ledger.add(entry | call.worst._asdict())
            billed, started = call.worst.usd, time.monotonic()
            try:
                reply = call.send(key)
            except Exception as error:
                if not outages.may_be_billed(error):
                    if priced_ledger:
                        priced_ledger.void(entry)
                    billed = 0.0
                raise
            used, seconds = call.cost(reply) or call.worst, time.monotonic() - started
            outcome = {"response": reply, "seconds": seconds, **used._asdict()}
            billed = used.usd
            if priced_ledger:
                self._keep(priced_ledger, entry, outcome)
            elif self._ledger:
                self._ledger.add(entry | outcome)
            return Recorded(reply, seconds)
        finally:
            self._in_flight.discard(key)
            self.limits.settle(call.worst.usd, billed)

    def _keep(self, ledger: Ledger, entry: dict[str, Any], outcome: dict[str, Any]) -> None:
        """A paid reply waits for the archive, however long that takes. Nothing more is sent meanwhile."""
        while True:
            try:
                return ledger.amend(entry, outcome)
            except ArchiveAway as away:
                self.stop(away)
                if not self._is_keeping_replies:
                    self._is_keeping_replies = True
                    self._tell(f"{away} Waiting to record the replies that are paid for. Quitting now loses them.")
                time.sleep(_SECONDS_BETWEEN_WRITES)
