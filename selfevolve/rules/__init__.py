"""Rules for tabular records that evolve behind a back-test gate. No model is involved. See `docs/rules.md`."""

from selfevolve.rules.backtest import score
from selfevolve.rules.cycle import Cycle, evolve, evolve_once
from selfevolve.rules.gating import RuleVerdict, gate
from selfevolve.rules.objectives import FBeta, Metrics, MoneyLost, RecallAtPrecision
from selfevolve.rules.policy import Condition, Policy, Rule
from selfevolve.rules.source import read_records
from selfevolve.rules.splitting import split

__all__ = [
    "Condition",
    "Cycle",
    "FBeta",
    "Metrics",
    "MoneyLost",
    "Policy",
    "RecallAtPrecision",
    "Rule",
    "RuleVerdict",
    "evolve",
    "evolve_once",
    "gate",
    "read_records",
    "score",
    "split",
]
