"""What a run is told, and what it hands back. Both are plain data, so that another process can do the run."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from selfevolve.core.budget import Budget
from selfevolve.core.content import to_json
from selfevolve.core.statistics import Verdict
from selfevolve.experiment.records import RunRecord
from selfevolve.experiment.scoring import Judged
from selfevolve.search.running import SetAside


class Order(NamedTuple):
    position: int  # among the plan's runs
    budget: Budget
    set_aside: SetAside | None = None


@dataclass(frozen=True)
class Outcome:
    record: RunRecord
    judged: Judged | None
    candidates: dict[str, dict[str, Any]]
    replayed: list[str] = field(default_factory=list)  # the keys of paid calls that it did not have to send

    def as_json(self) -> Any:
        judged = self.judged and asdict(self.judged)
        return to_json({"record": self.record.model_dump(), "judged": judged, "candidates": self.candidates})

    @classmethod
    def from_json(cls, content: Any) -> Self:
        judged = content["judged"] and Judged(
            Verdict(**content["judged"]["verdict"]),
            np.array(content["judged"]["baseline_replicates"]),
            np.array(content["judged"]["replicates"]),
            [np.array(replicates) for replicates in content["judged"]["curve_replicates"]],
        )
        return cls(RunRecord.model_validate(content["record"]), judged, content["candidates"])
