"""Keeps the live version of an agent loaded."""

import logging
import threading
import time
from typing import Any

from selfevolve.core.errors import Failed
from selfevolve.deploy.link import Link
from selfevolve.deploy.loaded import Loaded
from selfevolve.deploy.registry import Registry
from selfevolve.tasks.evaluator import describe_error

RETRY_SECONDS = 1.0

logger = logging.getLogger("selfevolve.serve")


class Follower:
    def __init__(self, link: Link, agent: str, program: Any, task_model: Any) -> None:
        self._link, self._agent, self._given = link, agent, (program, task_model)
        self._looking, self._retry_at = threading.Lock(), 0.0
        self.problem: str | None = None  # why it may be behind the archive
        self.loaded = self._load(Registry(link.archive))

    def current(self) -> Loaded:
        """One request at a time asks the archive, and the others go on with what is loaded."""
        if time.monotonic() >= self._retry_at and self._looking.acquire(blocking=False):
            try:
                self._follow()
                self.problem = None
            except (Exception, Failed) as error:  # Loading runs the user's code, and nothing may stop the serving.
                if self.problem != (problem := describe_error(error)):
                    logger.warning("%s stays on release %d. %s", self._agent, self.loaded.version.version, problem)
                self.problem, self._retry_at = problem, time.monotonic() + RETRY_SECONDS
            finally:
                self._looking.release()
        return self.loaded

    def close(self) -> None:
        self._link.close()

    def _follow(self) -> None:
        registry = Registry(self._link.archive)
        if registry.latest_version(self._agent) != self.loaded.version.version:
            self.loaded = self._load(registry)

    def _load(self, registry: Registry) -> Loaded:
        live = registry.live(self._agent)
        loaded = Loaded(registry, live, *self._given)
        logger.info("%s is on release %d: %s", self._agent, live.version, live.candidate)
        if registry.newer_bundle(live):
            advice = f"selfevolve promote {self._agent} {live.candidate} --force"
            logger.warning("A later run has other prices, settings or code for it. To serve those: %s", advice)
        return loaded
