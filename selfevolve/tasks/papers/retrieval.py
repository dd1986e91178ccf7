"""Keyword search over titled passages, with the settings of the GEPA paper's retriever."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import bm25s
import snowballstemmer

from selfevolve.core.content import digest
from selfevolve.data.matching import bm25_scores, top
from selfevolve.models.session import unhurried


class Passage(NamedTuple):
    title: str
    text: str

    def __str__(self) -> str:
        return f"{self.title} | {self.text}"


class Corpus:
    """Its index is made by `load`, which a dry run never calls. Copies of a program share it."""

    def __init__(self, fingerprint: str, make_index: Callable[[], Any]) -> None:
        self.fingerprint, self._make_index = fingerprint, make_index
        self._index: Any = None
        self._lock = threading.RLock()

    @classmethod
    def of(cls, texts: Mapping[str, str]) -> Self:
        """`texts` are by title."""
        passages = sorted(map(Passage._make, texts.items()))
        return cls(digest(passages), lambda: index(passages))

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Corpus, (self.fingerprint, self._make_index)

    def load(self) -> None:
        with self._lock:
            self._index = self._index or self._make_index()

    def search(self, query: str, count: int) -> list[Passage]:
        """The best matches, of those that share a word with the query."""
        with unhurried(), self._lock:  # An index on disk reads its passages through one file position.
            self.load()
            (words,) = _tokenize([query], return_ids=False)
            scores = bm25_scores(self._index, words)
            return [Passage(**self._index.corpus[position]) for position in top(scores, count)]


def index(passages: Sequence[Passage]) -> Any:
    made = bm25s.BM25(k1=0.9, b=0.4, corpus=[passage._asdict() for passage in passages])
    made.index(_tokenize(map(str, passages)), show_progress=False)
    return made


def _tokenize(texts: Iterable[str], return_ids: bool = True) -> Any:
    stemmer = snowballstemmer.stemmer("english")
    return bm25s.tokenize(texts, stopwords="en", stemmer=stemmer, return_ids=return_ids, show_progress=False)


def as_context(passages: Sequence[Passage]) -> str:
    return "\n".join(map(str, passages)) or "(nothing was found)"


def titles_by_search(*searches: Sequence[Passage]) -> list[list[str]]:
    return [[passage.title for passage in found] for found in searches]
