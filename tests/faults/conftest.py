import pytest

from tests.support.experiments import paid_twice


@pytest.fixture
def figures(record_property, server):
    """Notes what a case measured, for the table that `python -m benchmarks.faults` writes."""

    def note(fault, *, hits, outcome, twice=None):
        record_property("figures", (fault, hits, paid_twice(server) if twice is None else twice, outcome))

    return note
