"""Searches a folder of documents. Candidates that cut it alike share one index."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from selfevolve.core.content import digest
from selfevolve.core.folders import cache_folder, whole_or_absent
from selfevolve.core.one_thread import one_thread
from selfevolve.data.documents import Passage, passages, read_documents
from selfevolve.data.matching import Matcher, top
from selfevolve.models.embedder import Vectors, local_embedder
from selfevolve.models.session import embed
from selfevolve.models.spec import ModelSpec

_FUSED, _RANK_OFFSET = 50, 60  # reciprocal rank fusion's usual constant


class Index:
    def __init__(self, cut: list[Passage], embedder: ModelSpec) -> None:
        self.passages, self._embedder = cut, embedder
        self._matcher = Matcher([f"{Path(passage.source).stem} {passage.text}" for passage in cut])
        self._vectors: Vectors | None = None
        self._building = threading.Lock()

    def search(self, query: str, method: str, count: int) -> list[Passage]:
        rankings = [] if method == "dense" else [self._matcher.best(query, max(count, _FUSED))]
        if method != "bm25":
            vectors, asked = self.vectors(), embed(self._embedder, [query])[0]
            with one_thread():
                rankings.append(top(vectors @ asked, max(count, _FUSED), above=-1))
        fused = np.zeros(len(self.passages))
        for ranking in rankings:
            fused[ranking] += 1 / (_RANK_OFFSET + np.arange(len(ranking)))
        return [self.passages[position] for position in top(fused, count)]

    def vectors(self) -> Vectors:
        """Made on this machine for nothing, and kept on disk. No run is charged, or the first would pay for all."""
        with self._building:
            if self._vectors is None:
                embedder, texts = local_embedder(self._embedder.model), [passage.text for passage in self.passages]
                kept = cache_folder("indexes") / f"{digest([embedder.endpoint, texts], 32)}.npy"
                if not kept.exists():
                    with whole_or_absent(kept) as partial, partial.open("wb") as file:
                        np.save(file, embedder.embed(texts)[0])
                self._vectors = np.load(kept)
            return self._vectors


class Corpus:
    def __init__(self, folder: Path, embedder: ModelSpec, documents: dict[str, str] | None = None) -> None:
        self.folder, self.embedder, self._documents = folder, embedder, documents or read_documents(folder)
        self.fingerprint = digest(self._documents)
        self._indexes, self._cutting = lru_cache(maxsize=16)(self._cut), threading.Lock()

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the documents as they were read here, and makes its own indexes."""
        return Corpus, (self.folder, self.embedder, self._documents)

    def index(self, chunk: int, overlap: float) -> Index:
        with self._cutting:
            return self._indexes(chunk, overlap)

    def _cut(self, chunk: int, overlap: float) -> Index:
        return Index(passages(self._documents, chunk, overlap), self.embedder)
