"""Picking what goes into a prompt, with a model inside the process that answers at once. A task looks for edits too."""

import json
from itertools import count, repeat
from pathlib import Path

import dspy
from dspy.utils import DummyLM

import selfevolve as se
from benchmarks.speed.cases import Case
from benchmarks.speed.inputs import prose, texts

TASKS = 20


def cases(sized):
    skills, memories, serial = sized(100), sized(10_000), count()
    tasks, size = texts(TASKS, 30, seed=1), f"{skills:,} skills, {memories:,} memories"
    files = {"manifest.yaml": "name: desk", "prompts/system.md": "Answer."}
    files |= {
        f"skills/s{n}/SKILL.md": f"---\ndescription: {prose(20, n)}\n---\n{prose(150, -n)}" for n in range(skills)
    }
    lessons = "".join(json.dumps({"text": text}) + "\n" for text in texts(memories, 20, seed=2))
    write("agent", files)

    def learn():
        """No index that the process has kept fits any more."""
        write("agent", {"memory/memories.jsonl": lessons + json.dumps({"text": f"Lesson {next(serial)}."})})

    def answer(program, asked=tasks):
        with dspy.context(lm=DummyLM([*repeat({"answer": "ok"}, TASKS)]), disable_history=True):
            return [program(task=f"{task} {next(serial)}") for task in asked]

    yield Case(
        "Opening a workspace, and its first task",
        size,
        lambda: answer(se.WorkspaceAgent("agent"), tasks[:1]),
        before=learn,
    )
    agent, bare = se.WorkspaceAgent("agent"), dspy.Predict("task -> answer")
    peer = "`dspy.Predict`, which picks nothing", lambda: answer(bare)
    yield Case("A task, with skills and memories picked", size, lambda: answer(agent), peer, each=TASKS)

    pages = sized(4)
    write("handbook", {f"page{n}.md": ".\n\n".join(texts(8, 60, seed=n)) for n in range(pages)})
    retriever = se.Retriever("handbook")
    retriever(tasks[0])
    yield Case(
        "A query of `se.Retriever`",
        f"{pages} pages",
        lambda: [retriever(f"{task} {next(serial)}") for task in tasks],
        each=TASKS,
    )


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
