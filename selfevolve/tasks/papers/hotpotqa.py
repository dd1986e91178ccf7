"""HotpotQA (Yang et al., 2018; CC BY-SA 4.0): questions whose answer takes two Wikipedia pages."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import dspy
from pydantic import PositiveInt, PrivateAttr

from selfevolve.core.content import as_text
from selfevolve.core.measurement import Example, Measurement
from selfevolve.data.splits import SPLITS
from selfevolve.signals.answers import normalise_answer, token_f1
from selfevolve.signals.base import Attempt, Signal
from selfevolve.tasks.papers import files
from selfevolve.tasks.papers.base import PaperSource, Sets, gepa_sets
from selfevolve.tasks.papers.retrieval import Corpus, as_context, titles_by_search
from selfevolve.tasks.papers.search_feedback import missed, search_feedback
from selfevolve.tasks.papers.wikipedia import wikipedia

_DATASET = "hotpotqa/hotpot_qa"
_SAMPLE = ("hotpotqa/train.jsonl", "hotpotqa/dev.jsonl", "hotpotqa/test.jsonl")  # all of the official validation split


class TwoHops(dspy.Module):
    def __init__(self, predictor: Callable[[Any], Any], corpus: Corpus, passages: int) -> None:
        super().__init__()
        self.corpus, self.passages = corpus, passages
        summarise = "Summarise what the passages say that bears on the question."
        self.summarise_1 = predictor(dspy.Signature("question, passages -> summary", summarise))
        self.query_2 = predictor(
            dspy.Signature("question, summary -> query", "Write a search for what is not yet known.")
        )
        self.summarise_2 = predictor(dspy.Signature("question, context, passages -> summary", summarise))
        self.answer = predictor(dspy.Signature("question, summary_1, summary_2 -> answer", "Answer the question."))

    def forward(self, question: str) -> Any:
        first = self.corpus.search(question, self.passages)
        summary_1 = self.summarise_1(question=question, passages=as_context(first)).summary
        second = self.corpus.search(self.query_2(question=question, summary=summary_1).query, self.passages)
        summary_2 = self.summarise_2(question=question, context=summary_1, passages=as_context(second)).summary
        answer = self.answer(question=question, summary_1=summary_1, summary_2=summary_2).answer
        return dspy.Prediction(answer=answer, titles=titles_by_search(first, second))


class HotpotMatch(Signal):
    """Exact match as SQuAD normalises it. Token F1, and the share of the needed pages that were found, are parts."""

    def measure(self, attempt: Attempt) -> Measurement:
        labels, answer = attempt.example.labels, as_text(attempt.outputs["answer"])
        right = normalise_answer(answer) == normalise_answer(labels["answer"])
        # HotpotQA gives no part marks where either side is a plain yes or no.
        is_closed = not {"yes", "no"}.isdisjoint(map(normalise_answer, (answer, labels["answer"])))
        lacking = missed(labels["pages"], attempt.outputs["titles"])
        parts = {
            "f1": float(right) if is_closed else token_f1(answer, labels["answer"]),
            "recall": 1 - len(lacking) / len(labels["pages"]),
        }
        feedback = "Correct." if right else f"Wrong: the answer should be {labels['answer']!r}, not {answer!r}."
        if lacking:
            feedback += f" Pages that were needed and not found: {'; '.join(lacking)}."
        return Measurement(score=float(right), feedback=feedback, parts=parts)

    def step_feedback(self, attempt: Attempt, predictor: str, step: Any) -> str:
        labels = attempt.example.labels
        searched = search_feedback(labels["pages"], attempt.outputs["titles"])
        answered = f"{self.measure(attempt).feedback} The facts that decide it: {labels['facts']}"
        by_step = {"summarise_1": f"{searched} {answered}", "query_2": searched}
        return by_step.get(predictor.partition(".")[0], answered)


class HotpotQA(PaperSource):
    name = "hotpotqa"
    default_goal = "Answer questions that take two Wikipedia pages: search, summarise, search again, and answer."

    corpus: Literal["paragraphs", "wikipedia"] = "paragraphs"  # those that come with the questions, or all
    passages: PositiveInt = 7
    _read: Mapping[Any, Sequence[files.Record]] | None = PrivateAttr(default=None)

    def examples(self, download: bool) -> list[Example]:
        return [_example(row) for row in self._rows(download)["all"]]

    def published_sets(self, download: bool) -> Sets:
        return {name: [_example(row) for row in self._rows(download)[name]] for name in SPLITS}

    def program(self, download: bool) -> Any:
        if self.corpus == "wikipedia":
            return TwoHops(self.predictor, wikipedia(download), self.passages)
        texts = {
            title: "".join(sentences)
            for rows in self._rows(download).values()
            for row in rows
            for title, sentences in _paragraphs(row).items()
        }
        return TwoHops(self.predictor, Corpus.of(texts), self.passages)

    def metric(self) -> Signal:
        return HotpotMatch()

    def _rows(self, download: bool) -> Mapping[Any, Sequence[files.Record]]:
        """Read once, for both the examples and the corpus."""
        if self._read is None and self.published_split:
            self._read = gepa_sets(files.hub_records(_DATASET, "train", download, "fullwiki"))
        elif self._read is None:
            columns = ["question", "answer", "supporting_facts", "context"]
            sample = [row for path in files.copies_at_hand(_SAMPLE) for row in files.records(path, columns)]
            self._read = {"all": sample or files.hub_records(_DATASET, "validation", download, "distractor")}
        return self._read


def _paragraphs(row: files.Record) -> dict[str, list[str]]:
    return dict(zip(row["context"]["title"], row["context"]["sentences"], strict=True))


def _example(row: files.Record) -> Example:
    paragraphs, support = _paragraphs(row), row["supporting_facts"]
    # A few facts point past the end of their paragraph, and slices pass over those.
    facts = (
        sentence.strip()
        for title, number in zip(support["title"], support["sent_id"], strict=True)
        for sentence in paragraphs.get(title, [])[number : number + 1]
    )
    labels = {"answer": row["answer"], "pages": list(dict.fromkeys(support["title"])), "facts": " ".join(facts)}
    return Example({"question": row["question"]}, labels)
