"""Compare prompt optimizers on cost and reach, and learn whether the gain is real."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Unless told otherwise, DSPy and LiteLLM fetch prices from the network, and LiteLLM reads `.env` files.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
# These two would report their use to their makers.
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use, so that importing the package, and `--help`, stay instant.
_HOMES = {
    "Archive": "archive.store",
    "AttributeSurface": "surfaces.base",
    "Benchmark": "tasks.benchmark",
    "Candidate": "core.candidate",
    "InputError": "core.errors",
    "Measurement": "core.measurement",
    "Optimizer": "optimizers.base",
    "RAG": "agents.rag",
    "Race": "api.drop_in",
    "Results": "api.results",
    "Retriever": "agents.rag",
    "Router": "agents.router",
    "RunFailed": "core.errors",
    "Search": "search.search",
    "Signal": "signals.base",
    "Surface": "surfaces.base",
    "WorkspaceAgent": "agents.workspace",
    "check_optimizer": "api.contract",
    "compare": "api.experiments",
    "describe": "api.data",
    "evaluate": "api.experiments",
    "export": "api.export",
    "init": "api.data",
    "load": "tasks.bundle",
    "plan": "api.experiments",
    "record": "api.experiments",
    "run": "api.experiments",
    "ui": "web.launch",
    "Registry": "deploy.registry",
    "Logbook": "deploy.logbook",
    **dict.fromkeys(("asgi_app", "champion", "serve", "serving", "snapshot"), "api.serving"),
    **dict.fromkeys(("improve", "monitor"), "api.operation"),
    **dict.fromkeys(("check_summary", "failures"), "api.ci"),
    **dict.fromkeys(("CapReached", "Refused", "Unavailable"), "deploy.errors"),
    **dict.fromkeys(("history", "history_markdown", "live", "promote", "rollback", "waiting"), "api.promotion"),
    **dict.fromkeys(("Condition", "Policy", "Rule", "evolve_once", "gate", "score"), "rules"),
}

if TYPE_CHECKING:
    from selfevolve.agents.rag import RAG as RAG
    from selfevolve.agents.rag import Retriever as Retriever
    from selfevolve.agents.router import Router as Router
    from selfevolve.agents.workspace import WorkspaceAgent as WorkspaceAgent
    from selfevolve.api.ci import check_summary as check_summary
    from selfevolve.api.ci import failures as failures
    from selfevolve.api.contract import check_optimizer as check_optimizer
    from selfevolve.api.data import describe as describe
    from selfevolve.api.data import init as init
    from selfevolve.api.drop_in import Race as Race
    from selfevolve.api.experiments import compare as compare
    from selfevolve.api.experiments import evaluate as evaluate
    from selfevolve.api.experiments import plan as plan
    from selfevolve.api.experiments import record as record
    from selfevolve.api.experiments import run as run
    from selfevolve.api.export import export as export
    from selfevolve.api.operation import improve as improve
    from selfevolve.api.operation import monitor as monitor
    from selfevolve.api.promotion import history as history
    from selfevolve.api.promotion import history_markdown as history_markdown
    from selfevolve.api.promotion import live as live
    from selfevolve.api.promotion import promote as promote
    from selfevolve.api.promotion import rollback as rollback
    from selfevolve.api.promotion import waiting as waiting
    from selfevolve.api.results import Results as Results
    from selfevolve.api.serving import asgi_app as asgi_app
    from selfevolve.api.serving import champion as champion
    from selfevolve.api.serving import serve as serve
    from selfevolve.api.serving import serving as serving
    from selfevolve.api.serving import snapshot as snapshot
    from selfevolve.archive.store import Archive as Archive
    from selfevolve.core.candidate import Candidate as Candidate
    from selfevolve.core.errors import InputError as InputError
    from selfevolve.core.errors import RunFailed as RunFailed
    from selfevolve.core.measurement import Measurement as Measurement
    from selfevolve.deploy.errors import CapReached as CapReached
    from selfevolve.deploy.errors import Refused as Refused
    from selfevolve.deploy.errors import Unavailable as Unavailable
    from selfevolve.deploy.logbook import Logbook as Logbook
    from selfevolve.deploy.registry import Registry as Registry
    from selfevolve.optimizers.base import Optimizer as Optimizer
    from selfevolve.rules import Condition as Condition
    from selfevolve.rules import Policy as Policy
    from selfevolve.rules import Rule as Rule
    from selfevolve.rules import evolve_once as evolve_once
    from selfevolve.rules import gate as gate
    from selfevolve.rules import score as score
    from selfevolve.search.search import Search as Search
    from selfevolve.signals.base import Signal as Signal
    from selfevolve.surfaces.base import AttributeSurface as AttributeSurface
    from selfevolve.surfaces.base import Surface as Surface
    from selfevolve.tasks.benchmark import Benchmark as Benchmark
    from selfevolve.tasks.bundle import load as load
    from selfevolve.web.launch import ui as ui


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'selfevolve' has no attribute {name!r}")
    return getattr(import_module(f"selfevolve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
