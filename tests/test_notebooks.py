import os
import signal
import threading
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from selfevolve.tasks.tickets import TEAMS
from tests.support.experiments import colour_benchmark, compare, decisions
from tests.support.planted import wanted
from tests.support.server import Server, chance, propose, tagged

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
LOCAL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def shown(cell):
    return "".join(output.get("data", {}).get("text/html", "") for output in cell.get("outputs", ()))


def run_from_top_to_bottom(path, model, seeds):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code"), "Commit it with output."
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    split = {"train": 6, "validation": 6, "holdout": 6}
    parameters.source = f"MODEL, SPLIT, ROLLOUTS, SEEDS = {model!r}, {split}, 24, {seeds}"
    NotebookClient(notebook, timeout=300).execute()
    return next(shown(cell) for cell in notebook.cells if "Verdict</th>" in shown(cell))


@pytest.mark.real_model
def test_the_first_notebook_runs_on_a_local_model():
    assert LOCAL in run_from_top_to_bottom(NOTEBOOKS[0], LOCAL, [0])


@pytest.mark.parametrize("path", NOTEBOOKS[1:], ids=lambda path: path.stem)
def test_the_others_run_on_a_scripted_one(server, path):
    def guess(exchange):
        team = TEAMS[int(len(TEAMS) * chance(exchange.text))]
        return propose(exchange) if exchange.role == "proposer" else tagged(**dict.fromkeys(wanted(exchange), team))

    server.script = guess
    assert "openai/scripted" in run_from_top_to_bottom(path, server.model(), [0, 1])


def test_an_interrupted_cell_shows_progress_and_keeps_its_work(server):
    run = f"""
import sys; sys.path.insert(0, {str(ROOT)!r})
import selfevolve as se
from tests.support.experiments import colour_benchmark, decisions
results = se.compare(colour_benchmark(name="<b>"), ["race"], task_model={server.model()!r}, budget={{"rollouts": 120}})
results
"""
    cells = [run, run, "print(decisions(results.table()))", "results.plot()", "results.best()"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    client, first = NotebookClient(notebook, timeout=120, allow_errors=True), threading.Lock()
    updates, update = [], client._update_display_id
    client._update_display_id = lambda key, message: (updates.append(str(message["content"])), update(key, message))

    def interrupt(exchange):
        if len(server.received) > 40 and first.acquire(blocking=False):
            os.kill(client.km.provisioner.pid, signal.SIGINT)
        return 0.02

    server.delay = interrupt
    client.execute()
    interrupted, resumed, table, plot, best = notebook.cells
    assert interrupted.outputs[-1].ename == "KeyboardInterrupt"
    assert any("<progress" in content for content in updates)
    assert "&lt;b&gt;" in shown(resumed) and "image/png" in plot.outputs[0].data and "+ " in shown(best)
    with Server() as other:
        straight = compare(other, ["race"], colour_benchmark(name="<b>"), archive="other.db")
    assert table.outputs[0].text.strip() == str(decisions(straight.table()))
    assert len(server.received) == len(other.received)
