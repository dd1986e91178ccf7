"""Lets threads share one trip to a resource that serves one of them at a time."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Batch(Generic[Item, Result]):
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.results: Sequence[Result] = ()
        self.error: BaseException | None = None
        self.served = threading.Lock()  # A lock is the cheapest thing to wait on.
        self.served.acquire()


class Batcher(Generic[Item, Result]):
    """The first thread into a batch waits for the batch before, and serves all that have joined it by then.

    Batchers of one resource share its `turn`, so that a batch keeps filling while another kind is served.
    """

    def __init__(
        self, serve: Callable[[Sequence[Item]], Sequence[Result]], turn: AbstractContextManager[object]
    ) -> None:
        self._serve = serve
        self._filling: _Batch[Item, Result] = _Batch()
        self._joining, self._serving = threading.Lock(), turn

    def __call__(self, item: Item) -> Result:
        with self._joining:
            batch, position = self._filling, len(self._filling.items)
            batch.items.append(item)
        if position == 0:
            self._lead(batch)
        with batch.served:
            if batch.error is not None:
                raise batch.error
            return batch.results[position]

    def _lead(self, batch: _Batch[Item, Result]) -> None:
        try:
            with self._serving:
                self._seal(batch)
                batch.results = self._serve(batch.items)
        except BaseException as error:
            self._seal(batch)
            batch.error = error
        batch.served.release()

    def _seal(self, batch: _Batch[Item, Result]) -> None:
        with self._joining:
            if self._filling is batch:
                self._filling = _Batch()
