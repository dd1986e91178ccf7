"""Connects to the cluster that the user names, or starts one on this machine."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster

from selfevolve.core.errors import Failed, InputError

_LOCAL = re.compile(r"local(?::([1-9]\d*))?")
_ADDRESS = re.compile(r"((tcp|tls)://)?[^/\s]+:\d+/?")
_MOST_LOCAL_WORKERS = 256
_CONNECT_SECONDS = 10
# Ctrl-C reaches every process of the terminal. The client winds the workers down, so that paid calls are recorded.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"


def check(cluster: Any) -> None:
    if not isinstance(cluster, str):
        if not isinstance(cluster, Client) and not hasattr(cluster, "scheduler_address"):
            raise InputError(f"`cluster` takes an address, or Dask's client or cluster, not {type(cluster).__name__}.")
    elif local := _LOCAL.fullmatch(cluster):
        if int(local[1] or 1) > _MOST_LOCAL_WORKERS:
            raise InputError(f"A local cluster has at most {_MOST_LOCAL_WORKERS} workers.")
    elif cluster.startswith("local:") or not _ADDRESS.fullmatch(cluster):
        raise InputError(
            f"{cluster!r} is no cluster. Give a scheduler's address, such as tls://head:8786; or `local`, for a worker "
            "on each core of this machine; or `local:8`, for eight."
        )


@contextmanager
def connected(cluster: Any, runs: int, archive: str) -> Iterator[Client]:
    """A client or a cluster of the user's own is left open."""
    if isinstance(cluster, Client):
        yield cluster
    elif isinstance(cluster, str) and (local := _LOCAL.fullmatch(cluster)):
        workers = min(runs, int(local[1] or dask.system.CPU_COUNT))
        with _local_cluster(workers, archive) as started, Client(started, set_as_default=False) as client:
            yield client
    else:
        try:
            client = Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, RuntimeError, TypeError) as error:
            cause = (
                _tls_problem(cluster) or f"{error}. Check its address, and that both sides have the same TLS settings."
            )
            raise Failed(f"The Dask scheduler {cluster} cannot be reached: {cause}") from error
        with client:
            yield client


def _tls_problem(cluster: Any) -> str | None:
    """Dask's own errors name neither the setting nor the file."""
    for setting in ("ca-file", "client.cert", "client.key") if str(cluster).startswith("tls://") else ():
        file = dask.config.get(f"distributed.comm.tls.{setting}", None)
        variable = f"DASK_DISTRIBUTED__COMM__TLS__{setting.upper().replace('-', '_').replace('.', '__')}"
        if file is None and setting != "client.key":  # The certificate's file may hold the key.
            return f"TLS needs {variable} to be set."
        if file is not None and "\n" not in file and not Path(file).is_file():
            return f"{variable} names {file}, which does not exist."
    return None


@contextmanager
def _local_cluster(workers: int, archive: str) -> Iterator[LocalCluster]:
    # A daemon could start no process for a metric, and Dask's environment would hold a local model to one core.
    settings = {"distributed.worker.daemon": False, "distributed.nanny.pre-spawn-environ": {}}
    settings["distributed.worker.profile.enabled"] = False
    with (
        _script_hidden(),
        dask.config.set(settings),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # Without its throwaway certificate, any user of this machine could run code in it.
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # It would still take port 8787.
            memory_limit=None,
            silence_logs=logging.CRITICAL,
            preload=[_IGNORE_CTRL_C],
            env={"SELFEVOLVE_ARCHIVE": archive},
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A new process would run the user's script again, unless that guards against it. Workers have no need of it."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
