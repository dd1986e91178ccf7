import threading
from concurrent.futures import ThreadPoolExecutor

from selfevolve.core.batching import Batcher


def test_those_who_wait_share_one_trip_and_its_fate():
    batches, busy, released = [], threading.Event(), threading.Event()

    def serve(items):
        batches.append(sorted(items))
        busy.set()
        released.wait()
        return [12 // item for item in items]

    batcher = Batcher(serve, threading.Lock())
    for later, expected in (([2, 3, 4], [6, 4, 3]), ([0, 2], [ZeroDivisionError] * 2)):
        batches.clear(), busy.clear(), released.clear()
        with ThreadPoolExecutor(4) as pool:
            first = pool.submit(batcher, 1)
            busy.wait()
            others = [pool.submit(batcher, item) for item in later]
            while len(batcher._filling.items) < len(later):
                released.wait(0.001)
            released.set()
        assert (first.result(), batches) == (12, [[1], later])
        assert [type(other.exception()) if other.exception() else other.result() for other in others] == expected
