"""An agent called `desk`, with a champion."""

import selfevolve as se
from benchmarks.speed.inputs import write_config

SIGNED = {"by": "benchmark", "reason": "Timing.", "force": True}  # The scripted gain need not pass the gate.


def live_agent(model):
    """In the working folder. Gives its config, and the run whose winner is live."""
    settings = {"optimizers": ["race", "best_of_n"], "budget": {"rollouts": 100}, "improve": {"max_reuses": 9}}
    config = write_config(model.entry(), 20, **settings)
    run = next(run for run in se.run(config, progress=False).record.runs if run.candidate != run.baseline)
    se.promote("desk", run.candidate, **SIGNED)
    return config, run
