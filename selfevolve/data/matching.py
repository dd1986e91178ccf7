"""Finds the texts that share a query's words, with bm25s."""

import re
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import snowballstemmer
from numpy.typing import NDArray

# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


@lru_cache(maxsize=200_000)
def stem(word: str, algorithm: str = "english") -> str:
    # A stemmer holds state, so threads cannot share one.
    return str(snowballstemmer.stemmer(algorithm).stemWord(word)) if word.isalpha() else word


def has_words(text: str, wanted: Sequence[str]) -> bool:
    return set(words(" ".join(wanted))) <= set(words(text))


def content_words(text: str) -> list[str]:
    stopwords = _stopwords()
    return [word for word in words(text) if word not in stopwords]


@lru_cache(maxsize=1)
def _stopwords() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return frozenset(STOPWORDS_EN)


class Matcher:
    """Its index is made at the first query."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self._building = texts, threading.Lock()
        self._index: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Matcher, (self._texts,)

    def best(self, query: str, count: int, share_of_top: float = 0.0) -> list[int]:
        """The positions of the best matches that share a word with the query and score that share of the best one."""
        scores = bm25_scores(self._built(), dict.fromkeys(map(stem, content_words(query))))
        return top(scores, count, above=share_of_top * float(scores.max(initial=0)))

    def _built(self) -> Any:
        with self._building:
            if self._index is None:
                import bm25s

                terms = [[*map(stem, content_words(text))] for text in self._texts]
                self._index = any(terms) and bm25s.BM25()
                if self._index:
                    self._index.index(terms, show_progress=False)
            return self._index


def bm25_scores(index: Any, terms: Iterable[str]) -> NDArray[np.float32]:
    """One for each text, or none if no term is known. bm25s's own ranking breaks ties differently on each machine."""
    known = [term for term in terms if index and term in index.vocab_dict]
    return np.asarray(index.get_scores(known) if known else [], dtype=np.float32)


def top(scores: NDArray[np.floating], count: int, above: float = 0.0) -> list[int]:
    """Best first; of equals, the earliest."""
    found = np.flatnonzero(scores > above)
    if len(found) > count > 0:
        found = found[scores[found] >= np.partition(scores[found], -count)[-count]]
    return [int(position) for position in found[np.argsort(-scores[found], kind="stable")[:count]]]


@lru_cache(maxsize=16)
def matcher(texts: tuple[str, ...]) -> Matcher:
    """Candidates with the same texts share one index."""
    return Matcher(texts)
