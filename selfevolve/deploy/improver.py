"""One round of offline improvement: an experiment that starts from a copy of the champion."""

import copy
import time
from dataclasses import replace
from pathlib import Path
from typing import get_args
from uuid import uuid4

from selfevolve.archive import scores
from selfevolve.archive.store import Archive
from selfevolve.core.errors import Capped, Failed, InputError
from selfevolve.core.measurement import aggregated
from selfevolve.data.splits import Splits
from selfevolve.deploy import log
from selfevolve.deploy.config import AgentConfig
from selfevolve.deploy.contenders import record_contenders
from selfevolve.deploy.days import DAY, today
from selfevolve.deploy.errors import Refused
from selfevolve.deploy.logbook import Concluded, Logbook, Round, RoundStatus
from selfevolve.deploy.material import Material, gather, least_worn
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.rescoring import rescore
from selfevolve.deploy.round_task import RoundTask
from selfevolve.deploy.subject import Subject
from selfevolve.deploy.vitals import QUALITY
from selfevolve.experiment import money
from selfevolve.experiment.experiment import Experiment
from selfevolve.experiment.plan import Plan, make_plan
from selfevolve.experiment.progress import Watcher
from selfevolve.experiment.records import RunRecord
from selfevolve.models.meter import Manner, Meter
from selfevolve.tasks.program_task import ProgramTask

_MOST_TRACES = 10_000

Outcome = tuple[RoundStatus, str]


class Improver:
    def __init__(self, archive: Archive, config: AgentConfig, folder: Path, subject: Subject, watcher: Watcher) -> None:
        self._archive, self._config, self._folder, self._watcher = archive, config, folder, watcher
        self._subject, self._agent, self._policy = subject, subject.agent, config.improve
        self._registry, self._logbook = Registry(archive), Logbook(archive, subject.agent)
        self._past = self._logbook.rounds()
        self._concluded = [past for past in self._past if past.status in get_args(Concluded)]
        self._round = Round(
            id=uuid4().hex, agent=self._agent, number=len(self._concluded) + 1, status="started", created=time.time()
        )

    def run(self, *, force: bool = False) -> Round:
        """`force` runs it though nothing is new."""
        traffic, learned, current = self._logbook.traffic, self._logbook.learned(), self._round
        traces = [*traffic.rated(_MOST_TRACES), *(t for t in traffic.latest(_MOST_TRACES) if t["updated"] is None)]
        material = gather(self._subject.benchmark, self._subject.sizes, traces, self._policy)
        new = material.unlearned(learned)
        current.new_rows = len(new)
        if len(new) >= self._policy.min_new_rows or force or self._has_drifted():
            current.status, current.note = self._attempt(material, learned)
        else:
            current.status = "nothing new"
            current.note = f"{len(new)} rows are new since the last round, and it takes {self._policy.min_new_rows}."
        if material.unlabelled:
            current.note += f" {material.unlabelled} ratings were not used, for want of a `correction`."
        if (
            current.status == "no gain"
            and not self._policy.feedback_in_holdout
            and any(t["correction"] for t in traces)
        ):
            current.note += " Corrected requests stay out of the holdout, so add rows like them to the data."
        if current.experiment or not self._past or self._past[0].note != current.note:
            self._logbook.write(current, learned=new if current.status in get_args(Concluded) else ())
        if current.status == "interrupted":
            raise KeyboardInterrupt(current.note)
        return current

    def _has_drifted(self) -> bool:
        since = self._concluded[0].created if self._concluded else 0.0
        return any(alert.kind in QUALITY and alert.created > since for alert in self._logbook.alerts())

    def _attempt(self, material: Material, learned: set[str]) -> Outcome:
        policy, sizes, current = self._policy, self._subject.sizes, self._round
        holdout = least_worn(
            material.pools["holdout"], scores.holdout_uses(self._archive.database, self._agent), sizes, policy
        )
        if isinstance(holdout, int):
            rows = f"{holdout} new holdout rows, which is about {holdout / sizes.pools['holdout']:.0f} rows of data"
            return "needs data", f"The holdout is worn out, and more data is needed: {rows}."
        train, validation = (
            material.questions(name, min(policy.questions, sizes.count(name) or policy.questions), learned)
            for name in ("train", "validation")
        )
        version, current.level = self._registry.latest_version(self._agent), holdout[1]
        plan = self._within_daily_cap(self._plan(Splits(train, validation, holdout[0]), material, version))
        is_short_today = plan.config.max_usd < self._config.max_usd
        over_cap: Outcome = "capped", f"What is left today of improve.daily_usd (${policy.daily_usd:g}) is too little."
        try:
            money.refuse_what_cannot_finish(plan)
            outcome = self._execute(plan, version)
        except InputError as error:
            if not (is_short_today and "max_usd" in str(error)):
                raise
            return over_cap
        finally:
            current.usd = sum(self._archive.ledger.billed(plan.id).values())
        return over_cap if outcome[0] == "capped" and is_short_today else outcome

    def _plan(self, splits: Splits, material: Material, version: int) -> Plan:
        config, overrides, number = self._config, self._subject.overrides, self._round.number
        benchmark = copy.copy(self._subject.benchmark)
        benchmark.splits = splits
        live = self._registry.live(self._agent).candidate if version else None
        changes = {
            "name": self._agent,
            "benchmarks": (benchmark,),
            "models": {**config.models, **overrides.models},
            "budget": self._policy.budget or overrides.budget or config.budget,
            "seeds": tuple(seed + (number - 1) * len(config.seeds) for seed in config.seeds),
            "start_from": live or config.start_from,
            "checkpoints": 1,
        }
        plan = make_plan(
            config.model_copy(update=changes),
            self._folder,
            holdout=True,
            dry=False,
            archive=self._archive.database.location,
        )
        (entry,) = plan.entries
        assert isinstance(entry.task, ProgramTask)
        self._round.champion = entry.task.baseline.id
        if live not in (None, entry.task.baseline.id):
            raise InputError(
                f"The champion {live} has another model or program than this config, so it cannot be copied."
            )
        if self._policy.target is not None and not entry.task.gives_scores:
            raise InputError("improve.target is a score, and this signal gives only preferences.")
        task = RoundTask(entry.task, number, material.comments, self._policy.max_tool_calls)
        return replace(plan, entries=[replace(entry, task=task)])

    def _within_daily_cap(self, plan: Plan) -> Plan:
        """A round that goes on from an earlier start keeps what it has paid for."""
        ledger, midnight = self._archive.ledger, today() * DAY
        recent = {past.experiment for past in self._past if past.experiment and past.created > midnight - 7 * DAY}
        left = max(0.0, self._policy.daily_usd - ledger.billed_since(midnight, recent))
        max_usd = min(plan.config.max_usd, sum(ledger.billed(plan.id).values()) + left)
        return replace(plan, config=plan.config.model_copy(update={"max_usd": max_usd}))

    def _execute(self, plan: Plan, version: int) -> Outcome:
        policy, current = self._policy, self._round
        current.experiment = plan.id
        self._logbook.write(current)  # before any call, so that the daily cap counts a round that is killed
        # A provider changes, so the champion's old answers must not stand in for those that it gives today.
        manner = Manner(scope=f"round {current.number} of {self._agent}", most_steps=policy.max_steps)
        if policy.target is not None and (outcome := self._try_target(plan, manner, policy.target)):
            return outcome
        record = Experiment(plan, self._archive, self._watcher, manner).execute()
        for run in record.runs:
            if run.status != "done":
                return run.status, run.note
        assert current.level is not None
        win_rate = policy.promotable.win_rate if policy.promotable else None
        record_contenders(self._archive.database, plan, record, level=current.level, win_rate=win_rate, is_fresh=True)
        return self._settle(next(run for run in record.runs if run.nominee), version)

    def _try_target(self, plan: Plan, manner: Manner, target: float) -> Outcome | None:
        """The search replays these calls."""
        run, meter = plan.runs[0], Meter.capped(self._archive.ledger, plan.id, plan.config.max_usd, manner=manner)
        space = run.entry.task.space(meter, run.id, run.seed)
        try:
            (measurements,) = rescore(
                space, meter, [space.baseline], space.validation, space.baseline, plan.config.hang_seconds
            )
        except (Capped, Failed) as stop:
            return "capped" if isinstance(stop, Capped) else "failed", str(stop)
        if (score := aggregated(measurements, space.aggregate) or 0.0) < target:
            return None
        return "target met", f"The champion scores {score:.3f} on validation, and the target is {target:g}."

    def _settle(self, nominee: RunRecord, version: int) -> Outcome:
        registry, agent, candidate = self._registry, self._agent, str(nominee.candidate)
        if candidate == nominee.baseline:
            return "no gain", nominee.note
        self._round.candidate = candidate
        if against := registry.objections(agent, candidate):
            return "no gain", f"{candidate} is not promotable. {' '.join(against)}"
        finding = log.finding(next(c.evidence for c in registry.contenders(agent) if c.run == nominee.run))
        was_live = any(change.candidate == candidate for change in registry.history(agent))
        if self._policy.winners == "wait_for_a_person" or was_live:
            return "waiting", f"{candidate} waits for a person to promote it. It is {finding}"
        reason = f"It won round {self._round.number}, and the policy says promote_without_a_person."
        try:
            registry.promote(agent, candidate, by="improver", reason=reason, expected=version, automatic=True)
        except Refused as refusal:
            return "no gain", str(refusal)
        return "promoted", f"{candidate} is now the champion. It is {finding}"
