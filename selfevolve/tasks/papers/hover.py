"""HoVer (Jiang et al., 2020; CC BY-SA 4.0): find the Wikipedia pages that settle a claim, in three searches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dspy
from pydantic import PositiveInt

from selfevolve.core.errors import InputError
from selfevolve.core.measurement import Example, Measurement
from selfevolve.data.splits import input_key
from selfevolve.signals.base import Attempt, Signal
from selfevolve.tasks.papers import files
from selfevolve.tasks.papers.base import PaperSource, Sets, gepa_sets, shuffled
from selfevolve.tasks.papers.retrieval import Corpus, as_context, titles_by_search
from selfevolve.tasks.papers.search_feedback import missed, search_feedback
from selfevolve.tasks.papers.wikipedia import wikipedia

_ADDRESS = "hover-nlp/hover/39b84697f196308f398a251a7aea9b82ae0f0562/data/hover"


class ThreeHops(dspy.Module):
    def __init__(self, predictor: Callable[[Any], Any], corpus: Corpus, passages: int, last_passages: int) -> None:
        super().__init__()
        self.corpus, self.passages, self.last_passages = corpus, passages, last_passages
        summarise = "Summarise what the passages say that bears on the claim."
        query = "Write a search for evidence on the claim that is still missing."
        self.summarise_1 = predictor(dspy.Signature("claim, passages -> summary", summarise))
        self.query_2 = predictor(dspy.Signature("claim, summary -> query", query))
        self.summarise_2 = predictor(dspy.Signature("claim, context, passages -> summary", summarise))
        self.query_3 = predictor(dspy.Signature("claim, summary_1, summary_2 -> query", query))

    def forward(self, claim: str) -> Any:
        first = self.corpus.search(claim, self.passages)
        summary_1 = self.summarise_1(claim=claim, passages=as_context(first)).summary
        second = self.corpus.search(self.query_2(claim=claim, summary=summary_1).query, self.passages)
        summary_2 = self.summarise_2(claim=claim, context=summary_1, passages=as_context(second)).summary
        query = self.query_3(claim=claim, summary_1=summary_1, summary_2=summary_2).query
        return dspy.Prediction(titles=titles_by_search(first, second, self.corpus.search(query, self.last_passages)))


class AllPagesFound(Signal):
    """1 if the searches found every page that the claim needs. The share that they found is a part."""

    def measure(self, attempt: Attempt) -> Measurement:
        needed = attempt.example.labels["pages"]
        lacking = missed(needed, attempt.outputs["titles"])
        feedback = f"Pages that were needed and not found: {'; '.join(lacking)}." if lacking else "All were found."
        return Measurement(
            score=float(not lacking), feedback=feedback, parts={"recall": 1 - len(lacking) / len(needed)}
        )

    def step_feedback(self, attempt: Attempt, predictor: str, step: Any) -> str:
        searches = 2 if predictor.startswith(("summarise_1", "query_2")) else 3
        return search_feedback(attempt.example.labels["pages"], attempt.outputs["titles"][:searches])


class HoVer(PaperSource):
    name = "hover"
    default_goal = "Find every Wikipedia page that is needed to check a claim, in three keyword searches."

    passages: PositiveInt = 7
    last_passages: PositiveInt = 10

    def examples(self, download: bool) -> list[Example]:
        # Claims that were made from one HotpotQA question are near copies, and need the same pages.
        grouped = (replace(_example(row), group=row.get("hpqa_id")) for row in _read("dev", download))
        return list({input_key(example): example for example in grouped}.values())

    def published_sets(self, download: bool) -> Sets:
        examples = map(_example, _read("train", download))
        return gepa_sets(shuffled((example for example in examples if len(example.labels["pages"]) == 3), 0))

    def program(self, download: bool) -> Any:
        return ThreeHops(self.predictor, wikipedia(download), self.passages, self.last_passages)

    def metric(self) -> Signal:
        return AllPagesFound()


def _read(part: str, download: bool) -> list[files.Record]:
    name = f"hover_{part}_release_v1.1.json"
    return files.records(
        files.github_file(f"hover/{name}", f"{_ADDRESS}/{name}", download), ["claim", "supporting_facts"]
    )


def _example(row: files.Record) -> Example:
    try:
        pages = list(dict.fromkeys(title for title, _ in row["supporting_facts"]))
    except (TypeError, ValueError):
        pages = []
    if not pages:
        raise InputError(
            f"hover: The claim {row['claim'][:80]!r} needs `supporting_facts`, as [title, sentence] pairs."
        )
    return Example({"claim": row["claim"]}, {"pages": pages})
