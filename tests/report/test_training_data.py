import json
import re
from pathlib import Path

import dspy
import pytest

import selfevolve as se
from tests.support.experiments import PAIRWISE, colour_benchmark, compare, unlabelled
from tests.support.server import COLOURS, HINT, tagged


def is_right(prompt, reply):
    return COLOURS[int(re.search(r"\d+", prompt[-1]["content"]).group()) % 3] == reply[0]["content"]


def test_chats_are_the_successful_train_traces(cli, server):
    run = compare(server, ["gepa"]).best().run
    assert cli("export", run.run, "--out", "chat.jsonl")[0] == 0
    chats = [json.loads(line)["messages"] for line in Path("chat.jsonl").read_text().splitlines()]
    assert chats and all([message["role"] for message in chat] == ["system", "user", "assistant"] for chat in chats)
    assert all(is_right(chat[:2], chat[2:]) for chat in chats)
    assert {chat[1]["content"] for chat in chats} <= {e.inputs["text"] for e in colour_benchmark().splits.train}


@pytest.mark.parametrize("benchmark", [colour_benchmark(), unlabelled(PAIRWISE)], ids=["scores", "judge"])
def test_preferences_become_pairs_in_both_forms(server, benchmark):
    compare(server, ["spo"], benchmark, name="pairs")
    pairs = se.export("pairs", kind="dpo")
    assert all(
        is_right(pair["prompt"], pair["chosen"]) and not is_right(pair["prompt"], pair["rejected"]) for pair in pairs
    )
    assert se.export("pairs", kind="dpo", format="openai") == [
        {"input": {"messages": p["prompt"]}, "preferred_output": p["chosen"], "non_preferred_output": p["rejected"]}
        for p in pairs
    ]


def inspect(item: int) -> str:
    """Gives an item's colour."""
    return COLOURS[item % 3]


def agent(exchange):
    """Given the hint, it inspects the item before it answers."""
    if exchange.role == "proposer":
        return tagged(new_instructions=HINT)
    seen = re.search(r'"result": "(\w+)"', exchange.text)
    call = {"name": "submit", "args": {"colour": seen[1] if seen else "grey"}}
    if HINT in exchange.text and not seen:
        call = {"name": "inspect", "args": {"item": int(re.search(r"item (\d+)", exchange.text)[1])}}
    return json.dumps({"next_thought": "So.", "tool_calls": [call]})


def test_each_step_of_an_agent_is_exported_as_it_was_asked_and_answered(server):
    server.script = agent
    benchmark = colour_benchmark(dspy.ReAct("text -> colour", [inspect]))
    models = {"task_model": server.model(adapter="plain"), "proposer_model": server.model("writer")}
    run = compare(server, [{"name": "spo", "rounds": 1}], benchmark, holdout=False, **models).best().run
    happened = [[*e.body["messages"][1:], {"role": "assistant", "content": agent(e)}] for e in server.asked("task")]
    chats = [chat["messages"] for chat in se.export(run.run)]
    assert [len(chat) for chat in chats] == [3, 6] * 3
    assert all(chat[1:] in happened and "Gives an item's colour." in chat[0]["content"] for chat in chats)
    forks = [
        [json.loads(pair[side][0]["content"])["tool_calls"][0]["name"] for side in ("chosen", "rejected")]
        for pair in se.export(run.run, kind="dpo")
    ]
    assert forks == [["inspect", "submit"]] * 3
