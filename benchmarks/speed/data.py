"""Reading a table. `data` also finds the columns' roles, duplicates, conflicts and splits, where the peer only parses."""

from functools import partial
from pathlib import Path

import pandas as pd

import selfevolve as se
from benchmarks.speed.cases import Case, both
from benchmarks.speed.inputs import tickets, write_config

FORMS = {
    "csv": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
    "jsonl": (partial(pd.DataFrame.to_json, orient="records", lines=True), partial(pd.read_json, lines=True)),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "xlsx": (partial(pd.DataFrame.to_excel, index=False), partial(pd.read_excel, engine="calamine")),
}
LOCAL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"


def cases(sized):
    for form, (write, read) in FORMS.items():
        rows, path = sized(2000 if form == "xlsx" else 10_000, 200), f"rows.{form}"
        write(pd.DataFrame(tickets(rows)), path)
        yield Case(
            f"`data`, on .{form}", f"{rows:,} tickets", partial(se.describe, path), ("pandas", partial(read, path))
        )
    size, unwritten = f"{sized(10_000, 200):,} tickets", partial(Path("selfevolve.yaml").unlink, missing_ok=True)
    yield from both("`init`", size, partial(se.init, "rows.csv"), "init rows.csv", before=unwritten)

    rows = sized(100_000, 200)
    pd.DataFrame(tickets(rows, words=5)).to_csv("short.csv", index_label="id")
    config, size = write_config(LOCAL, 20, benchmark={"path": "short.csv"}), f"{rows:,} short rows"
    yield Case("`data`, on .csv", size, "data short.csv")
    yield Case("`run --dry-run`", size, f"run {config} --dry-run")
