"""Real Dask workers, each in a process of its own."""

import logging
import os
import signal
import time

from distributed import Client, LocalCluster


class Workers:
    def __init__(self, count, **environment):
        # A worker that replaces a dead one would inherit the archive of whichever test is running.
        environment = {"SELFEVOLVE_ARCHIVE": "", **environment}
        self._options = {"n_workers": count, "threads_per_worker": 1, "env": environment}

    def __enter__(self):
        self._cluster = LocalCluster(
            **self._options, host="127.0.0.1", dashboard_address=None, memory_limit=None, silence_logs=logging.CRITICAL
        )
        self.client, self.address = Client(self._cluster, set_as_default=False), self._cluster.scheduler_address
        return self

    def __exit__(self, *_):
        self.client.close()
        self._cluster.close()

    def ready(self):
        self.client.wait_for_workers(self._options["n_workers"])
        self.client.run(exec, "import selfevolve.cluster.worker", {})
        return self

    def kill_one(self):
        """A busy one. Its nanny starts another."""
        while not (busy := [address for address, tasks in self.client.processing().items() if tasks]):
            time.sleep(0.01)
        os.kill(self.client.run(os.getpid, workers=busy[:1])[busy[0]], signal.SIGKILL)
