import json
import shutil
from pathlib import Path

import cloudpickle
import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import selfevolve as se
from selfevolve.agents.folder import read_workspace
from selfevolve.agents.workspace import WorkspaceAgent
from selfevolve.agents.writing import write_workspace
from selfevolve.models.connect import connect
from selfevolve.models.spec import ModelSpec
from tests.support.experiments import compare, write_csv
from tests.support.planted import NOTE, benchmark, knowing_if, things
from tests.support.server import tagged

FILES = {
    "manifest.yaml": "# Ours.\nname: x\nagent: {entrypoint: my_trap.Agent}\nevolvable_layers: [skills, memory]\n",
    "prompts/system.md": "Name the colour.\n",
    "prompts/fragments/tone.md": "Be polite.\n",
    "skills/crates/SKILL.md": "---\nname: crates\nlicense: MIT\ndescription: Opening a crate\n---\n\nUse a lever.\n",
    "skills/crates/lever.py": "raise SystemExit\n",
    "skills/_drafts/SKILL.md": "---\ndescription: crate\n---\nNot ready.",
    "memory/episodic.jsonl": '{"content": "A shelf once fell.", "cycle": 3}\n',
    "tools/registry.yaml": "tools:\n  - {name: peek, description: Looks inside., required: [text]}\n  - {name: bash}\n",
    "my_trap.py": "raise SystemExit\n",
}


def make(changes={}):  # noqa: B006
    for name, text in (FILES | changes).items():
        Path("agent", name).parent.mkdir(parents=True, exist_ok=True)
        Path("agent", name).write_text(text)
    return Path("agent")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text("latin-1") for path in folder.rglob("*") if path.is_file()
    }


def prompt(server, agent, text):
    server.script = lambda _: tagged(answer="ok")
    with dspy.context(lm=connect(ModelSpec.parse(server.model()))):
        agent(task=text)
    return server.received[-1].text


def test_each_task_is_shown_what_suits_it_and_edits_are_followed(server):
    agent = WorkspaceAgent(make())
    texts = ("Name the colour.", "Be polite.", "Use a lever.", "A shelf once fell.", "Not ready.")
    assert [text in prompt(server, agent, "Open these crates") for text in texts] == [True, True, True, False, False]
    assert [text in prompt(server, agent, "On the shelf") for text in texts] == [True, True, False, True, False]
    make({"skills/new/SKILL.md": "---\nwhen: shelf\n---\nUse a ladder."})
    assert "Use a ladder." in prompt(server, agent, "On the shelf")
    make({"settings.yaml": "skills: {tokens: 2}\nmemory: {tokens: 2}"})
    with pytest.warns(UserWarning, match="over the allowance"):
        assert not any(text in prompt(server, agent, "On the shelf") for text in ("ladder", "fell"))


def test_an_unchanged_workspace_is_written_back_whole():
    write_workspace(make(), read_workspace(make()).values, Path("copy"))
    assert contents(Path("copy")) == FILES


def test_the_winner_is_a_new_folder_and_a_bundle_that_needs_no_folder(server):
    server.script = knowing_if(lambda exchange: NOTE in exchange.text and "Be polite." in exchange.text)
    write_csv("things.csv", things())
    entry = {"name": "file", "path": "things.csv", "signature": "text -> colour", "workspace": make({".env": "KEY=1"})}
    best = compare(server, ["evolve"], entry, budget={"rollouts": 300}, out="agent/results").best()
    saved = Path("agent/results", best.run.program)
    assert (best.verdict, list(best.diff)) == ("improved", ["skills:answer"])
    assert contents(Path("agent")).items() >= FILES.items() and len(list(Path("agent/skills").iterdir())) == 2
    (added,) = contents(saved / "workspace").items() - FILES.items()
    assert NOTE in added[1] and f"+++ b/{added[0]}" in (saved / "workspace.diff").read_text()
    with dspy.context(lm=connect(ModelSpec.parse(server.model()))):
        WorkspaceAgent(saved / "workspace", "text -> colour")(text="attic atticside crate")
    shutil.copy(saved / "bundle.json", "bundle.json")
    shutil.rmtree("agent")
    assert se.load("bundle.json")(text="attic atticside crate").colour == "gold"
    assert server.received[-1].body["messages"] == server.received[-2].body["messages"]


def test_a_layer_that_is_not_evolvable_cannot_be_asked_for(server):
    with pytest.raises(se.InputError, match="nothing that it can change"):
        compare(server, ["spo"], benchmark(WorkspaceAgent(make(), "text -> colour")))


def test_the_registry_describes_the_tools_that_have_functions(server):
    def peek(text: str):
        return text

    server.script = lambda _: json.dumps(
        {"next_thought": "", "tool_calls": [{"name": "submit", "args": {"answer": "ok"}}]}
    )
    config = {
        "benchmarks": [
            se.Benchmark(WorkspaceAgent(make(), tools=[peek]), [{"task": str(n), "answer": "ok"} for n in range(40)])
        ]
    }
    assert (
        se.evaluate({**config, "optimizers": ["evolve"], "models": {"task": server.model(adapter="plain")}}, limit=1)[
            0
        ].score
        == 1
    )
    assert "peek(text): Looks inside." in server.received[0].text and "bash" not in server.received[0].text


texts = (
    st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from("\n-:#"), min_size=1)
    .map(str.strip)
    .filter(bool)
)


@given(texts, texts)
def test_whatever_a_model_writes_is_read_back(tmp_path_factory, one, other):
    skill = {"description": one, "procedure": f"---\n{other}", "examples": [{"task": other, "answer": f"\n---\n{one}"}]}
    values = {
        "instructions": one,
        "fragments": None,
        "skills": {"skills": {"new": skill}},
        "memory": {"recall": 1, "lessons": [{"text": other, "helpful": 1}]},
        "workflow": {"steps": ["vote"]},
    }
    write_workspace(None, values, folder := tmp_path_factory.mktemp("agent") / "new")
    assert read_workspace(folder).values == values


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "..", "a/b", "a\\b", "_hidden", ""])
def test_a_skills_name_cannot_lead_outside(name):
    values = {"instructions": "x", "skills": {"skills": {name: {"procedure": "x"}}}}
    with pytest.raises(se.InputError, match="cannot be a skill's name"):
        write_workspace(None, values, Path("new"))


def test_nothing_is_written_through_a_link():
    Path("elsewhere.md").write_text("Mine.")
    make().joinpath("prompts/system.md").unlink()
    Path("agent/prompts/system.md").symlink_to(Path("elsewhere.md").resolve())
    write_workspace(Path("agent"), {"instructions": "New."}, Path("new"))
    assert (Path("elsewhere.md").read_text(), read_workspace(Path("new")).values["instructions"]) == ("Mine.", "New.")
    assert Path("new/skills/_retired/crates/lever.py").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("manifest.yaml", "name: x\nlayers: [a\nb: c", r"manifest.yaml, line 3"),
        ("skills/a/SKILL.md", "---\nname: a\ndescription: one: two\n---\n", r"SKILL.md, line 3"),
        ("skills/a/SKILL.md", "---\nname: a\n", r"SKILL.md, line 1.*no closing"),
        ("memory/a.jsonl", '{"text": "a"}\n\n{oops', r"a.jsonl, line 3"),
        ("memory/a.jsonl", '{"helpful": "yes"}', r"a.jsonl, line 1"),
        ("manifest.yaml", "evolvable_layers: [skill]", r"manifest.yaml.*Did you mean 'skills'"),
        ("settings.yaml", "memory: {recall: many}", r"settings.yaml: memory.recall"),
        ("settings.yaml", "workflw: {}", r"settings.yaml.*Did you mean 'workflow'"),
    ],
)
def test_a_broken_file_is_named_with_its_line(name, text, message):
    with pytest.raises(se.InputError, match=message):
        WorkspaceAgent(make({name: text}))


def test_a_mutation_step_of_ones_own_passes_the_gate(server):
    server.script = knowing_if(lambda exchange: NOTE in exchange.text)
    Path("my_steps.py").write_text(
        "def step(search, kinds):\n"
        "    yield {'instructions:self': 'No use.'}\n"
        f"    yield {{'instructions:self': {NOTE!r} * ('attic' in kinds[0].name)}}\n"
    )
    results = compare(server, [{"name": "evolve", "steps": ["my_steps:step"]}], benchmark())
    assert results.best().candidate["instructions:self"] == NOTE
    assert results.rejections().reason.tolist() == ["no better: +0.000 on 9 validation examples"]


def test_an_agent_can_be_sent_to_another_process(server):
    agent = WorkspaceAgent(make())
    asked = prompt(server, agent, "A crate on the shelf")
    assert prompt(server, cloudpickle.loads(cloudpickle.dumps(agent)), "A crate on the shelf") == asked
