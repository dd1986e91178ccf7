"""Reads Hugging Face datasets, by name or from a folder."""

from pathlib import Path
from typing import Any

from selfevolve.core.content import digest
from selfevolve.core.errors import InputError, unknown
from selfevolve.core.folders import data_folder, whole_or_absent
from selfevolve.data.table import MissingFile, Table, refuse_large
from selfevolve.data.typed import from_arrow, read_parquet


def read_dataset(name: str | Path, *, subset: str | None = None, part: str | None = None, download: bool) -> Table:
    """`part` is one of the publisher's splits; without it, all are pooled. A `Path` is a folder on this machine.

    A hub dataset is kept in the data folder, so that a change on the hub never moves an experiment's examples.
    """
    source = f"{name} ({part})" if part else str(name)
    if isinstance(name, Path):
        return from_dataset(_load(name, subset), source, part)
    kept = data_folder() / "hub" / f"{Path(name).name}-{digest([name, subset, part], 8)}.parquet"
    if not kept.exists():
        if not download:
            raise MissingFile(f"The dataset {name} will be downloaded from the Hugging Face hub.")
        from pyarrow import parquet

        with whole_or_absent(kept) as partial:
            parquet.write_table(_rows(_load(name, subset), name, part), partial)
    table = read_parquet(kept)
    table.source, table.form = source, "a Hugging Face dataset"
    return table


def from_dataset(dataset: Any, source: str = "The dataset", part: str | None = None) -> Table:
    return from_arrow(_rows(dataset, source, part), source, "a Hugging Face dataset")


def _rows(dataset: Any, source: str, part: str | None) -> Any:
    import datasets

    if isinstance(dataset, dict):
        if part is not None and part not in dataset:
            raise InputError(f"{source}: {unknown('part', part, dataset)}")
        dataset = dataset[part] if part else datasets.concatenate_datasets(list(dataset.values()))
    refuse_large(source, dataset.data.nbytes * len(dataset) // max(1, dataset.data.num_rows))
    return dataset.with_format("arrow")[:].replace_schema_metadata(dataset.features.arrow_schema.metadata)


def _load(name: str | Path, subset: str | None) -> Any:
    import datasets

    try:
        if isinstance(name, Path) and any((name / mark).exists() for mark in ("state.json", "dataset_dict.json")):
            return datasets.load_from_disk(name)
        builder = datasets.load_dataset_builder(str(name), subset)
        refuse_large(name, builder.info.dataset_size or 0)
        loaded = datasets.load_dataset(str(name), subset)
        if builder.name != "csv":
            return loaded
        # Left to guess, its CSV reader makes a blank of `NA`, and 7 of `007`.
        features = next(iter(loaded.values())).features.items()
        texts = {key: datasets.Value("string") if isinstance(kind, datasets.Value) else kind for key, kind in features}
        return datasets.load_dataset(str(name), subset, features=datasets.Features(texts), na_filter=False)
    except InputError:
        raise
    except Exception as error:  # `datasets` raises its own errors, the hub client's and its readers'.
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise InputError(f"Cannot load the dataset {name} ({cause}). If it has several, name a `subset`.") from error
