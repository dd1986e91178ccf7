import pytest


@pytest.fixture
def figures(record_property):
    """Notes what a case measured, for the table that `python -m benchmarks.faults` writes."""

    def note(fault, *, hits, outcome, paid_twice=0):
        record_property("figures", (fault, hits, paid_twice, outcome))

    return note
