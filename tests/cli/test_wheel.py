import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.experiments import read_csv, write_config
from tests.support.server import tagged

ROOT = Path(__file__).parents[2]


def test_the_wheel_runs_init_and_run_outside_the_checkout(server):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", Path("dist").resolve()]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(Path("dist").glob("*.whl"))).extractall("site")
    environment = {**os.environ, "PYTHONPATH": str(Path("site").resolve())}

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    server.script = lambda _: tagged(team="billing", new_instructions="Route it.")
    assert python("-c", "import selfevolve; print(selfevolve.__file__)").startswith(environment["PYTHONPATH"])
    python("-m", "selfevolve", "init")
    python("-m", "selfevolve", "run", "selfevolve.yaml", "--set", f"models.task={json.dumps(server.model())}")
    assert {row["status"] for row in read_csv("results/tickets/runs.csv")} == {"done"}


@pytest.mark.parametrize(
    ("extra", "package", "arguments"),
    [
        ("cluster", "distributed", ["run", "config.yaml", "--cluster", "local"]),
        ("postgres", "psycopg", ["list"]),
    ],
)
def test_a_missing_extra_is_named(server, cli, monkeypatch, extra, package, arguments):
    write_config(server)
    monkeypatch.setenv("SELFEVOLVE_ARCHIVE", "postgresql://127.0.0.1:1/never_opened")
    monkeypatch.setitem(sys.modules, package, None)
    status, _, err = cli(*arguments)
    assert (status, f"pip install '.[{extra}]'" in err) == (2, True)
