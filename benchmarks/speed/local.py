"""Rollouts on SmolLM2-360M, each metered, judged and recorded. The peer sends the same prompts and grammar."""

from functools import partial
from pathlib import Path

import selfevolve as se
from benchmarks.speed.cases import Case
from benchmarks.speed.inputs import forget
from selfevolve.models.local import local_engine
from selfevolve.tasks.tickets import TEAMS, Tickets

MODEL, CONTEXT = "HuggingFaceTB/SmolLM2-360M-Instruct", 4096


def cases(sized):
    count, benchmark, llama = sized(5), Tickets().build(Path(), download=False), local_engine(MODEL, CONTEXT).server
    system = {"role": "system", "content": benchmark.program.signature.instructions}
    options = {"temperature": 0, "max_tokens": 256, "grammar": "root ::= " + " | ".join(f'"{team}"' for team in TEAMS)}

    def bare():
        for example in benchmark.splits.train[:count]:
            user = {"role": "user", "content": example.inputs["text"]}
            llama.handle_chat_completions({"messages": [system, user], **options})

    ours = partial(se.evaluate, {"benchmarks": benchmark, "models": {"task": f"local/{MODEL}"}}, limit=count)
    yield Case("`eval`", f"{count} examples", ours, ("bare llama.cpp", bare), forget)
