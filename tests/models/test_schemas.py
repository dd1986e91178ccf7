from typing import Literal

import dspy
from dspy.adapters import xml_adapter
from pydantic import TypeAdapter

from selfevolve.models.schemas import remember_schemas
from tests.support.server import tagged


def test_remembered_schemas_change_no_prompt_and_no_answer(monkeypatch):
    def exchanges():
        for kind in (Literal[1, 2], Literal[2, 1], Literal["1", "2"], int, float, int | None):
            signature = dspy.make_signature({"text": (str, dspy.InputField()), "grade": (kind, dspy.OutputField())})
            yield adapter.format(signature, [], {"text": "x"}), repr(adapter.parse(signature, tagged(grade=1)))
            yield xml_adapter.TypeAdapter(kind).json_schema()

    adapter = dspy.XMLAdapter()
    monkeypatch.setattr(xml_adapter, "TypeAdapter", TypeAdapter)
    plain = list(exchanges())
    remember_schemas(lambda: True)
    assert list(exchanges()) == list(exchanges()) == plain
    assert xml_adapter.TypeAdapter(Literal[1, 2]) is xml_adapter.TypeAdapter(Literal[1, 2])
