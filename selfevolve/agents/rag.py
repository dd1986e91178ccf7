"""Answers questions from a folder of documents."""

from pathlib import Path
from typing import Any

import dspy

from selfevolve.agents.index import Corpus
from selfevolve.core.errors import InputError
from selfevolve.data.documents import Passage, sentences
from selfevolve.data.matching import matcher
from selfevolve.models.embedder import DEFAULT_EMBEDDER
from selfevolve.models.session import embed, unhurried
from selfevolve.models.spec import ModelSpec
from selfevolve.surfaces.knowledge import Facts, Knowledge
from selfevolve.surfaces.retrieval import Retrieval, SearchSettings

LEARNED = "(learned)"  # the source of a fact that no document has
_FACTS_SHOWN, _RERANKED_FOR_EACH = 2, 3
_INSTRUCTIONS = "Answer the question from the context. If the context does not say, say so."
_REWRITE = dspy.Signature(
    "question -> query", "Write the keywords that a passage which answers the question would have."
)


class Retriever(dspy.Module):
    """Gives `passages` and their `sources`. Its `retrieval` settings and its `knowledge` are surfaces."""

    surfaces = (Retrieval(), Knowledge())

    def __init__(self, documents: str | Path, *, embedder: str = DEFAULT_EMBEDDER, **settings: Any) -> None:
        super().__init__()
        spec = ModelSpec.parse(embedder, "embedder")
        if not spec.is_local:
            raise InputError(f"embedder: Documents are embedded on this machine. Name one such as {DEFAULT_EMBEDDER}.")
        self.corpus = Corpus(Path(documents).expanduser().resolve(), spec)
        self.retrieval = SearchSettings.parse(settings, "retrieval").model_dump()
        self.knowledge: dict[str, Any] | None = None

    def forward(self, query: str) -> Any:
        settings, facts = SearchSettings.parse(self.retrieval, "retrieval"), Facts.parse(self.knowledge or {}).facts
        asked = f"{query} {dspy.Predict(_REWRITE)(question=query).query}" if settings.rewrite else query
        with unhurried():  # The first search builds the index, and the others wait for it.
            index = self.corpus.index(settings.chunk, settings.overlap)
            found = index.search(asked, settings.method, settings.k * (_RERANKED_FOR_EACH if settings.rerank else 1))
        found = self._reranked(query, found)[: settings.k] if settings.rerank else found
        for fact in (fact for fact in facts if fact.replaces):
            found = [Passage(source, text.replace(fact.replaces, fact.text).strip()) for source, text in found]
        texts = tuple(fact.text for fact in facts if fact.text)
        recalled = (texts[position] for position in matcher(texts).best(query, _FACTS_SHOWN, 0.7))
        learned = [Passage(LEARNED, text) for text in recalled if not any(text in passage.text for passage in found)]
        shown = [passage for passage in (*learned, *found) if passage.text]
        return dspy.Prediction(
            passages=[passage.text for passage in shown], sources=[passage.source for passage in shown]
        )

    def _reranked(self, query: str, found: list[Passage]) -> list[Passage]:
        """By each passage's closest sentence, which the passage's own vector blurs."""
        asked = embed(self.corpus.embedder, [query])[0]
        return sorted(found, key=lambda passage: -(embed(self.corpus.embedder, sentences(passage.text)) @ asked).max())


class RAG(dspy.Module):
    """Returns the `context` too, so that a judge can check the `answer` against it."""

    def __init__(self, documents: str | Path, instructions: str | None = None, **settings: Any) -> None:
        super().__init__()
        self.retrieve = Retriever(documents, **settings)
        self.respond = dspy.Predict(dspy.Signature("context, question -> answer", instructions or _INSTRUCTIONS))

    def forward(self, question: str) -> Any:
        found = self.retrieve(question)
        context = "\n\n".join(found.passages)
        answer = self.respond(context=context, question=question).answer
        return dspy.Prediction(context=context, sources=list(dict.fromkeys(found.sources)), answer=answer)
