"""Puts referees in Dask's scheduler, which already hears from every worker and knows when one is gone."""

from typing import Any

from distributed import SchedulerPlugin

from selfevolve.cluster.referee import Message, Referee, Ticket
from selfevolve.models.limits import Purse

NAME = "selfevolve-1"  # also the `op` of our messages; the number is their format's


class Referees(SchedulerPlugin):
    name, idempotent = NAME, True

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._referees: dict[str, Referee] = {}  # by start of an experiment
        self._owners: dict[str, tuple[str, str]] = {}  # the client and the experiment of each start
        scheduler.stream_handlers[NAME] = self._hear
        scheduler.handlers[NAME] = lambda method, arguments: getattr(self, method)(*arguments)

    def is_clear(self, experiment: str) -> bool:
        """Whether the runs of an earlier start, whose client has gone, have all recorded their last calls."""
        for start in [start for start, (_, owned) in self._owners.items() if owned == experiment]:
            self.close_start(start)
        return all(owned != experiment for _, owned in self._owners.values())

    def open_start(self, start: str, client: str, experiment: str, max_usd: float, billed: float) -> None:
        self._referees[start], self._owners[start] = Referee(Purse(max_usd, billed), self._send), (client, experiment)

    def assign(self, start: str, benchmark: str, assignment: bytes) -> None:
        """Kept here, not as a task's input, since Dask would then put every run on the one worker that has it."""
        self._referees[start].assignments[benchmark] = assignment

    def standing(self, start: str) -> list[Any] | None:
        """The number of workers, then the fields of a `Standing`."""
        referee = self._referees.get(start)
        return None if referee is None else [len(self._scheduler.workers), *referee.standing()]

    def stop_start(self, start: str) -> None:
        if start in self._referees:
            self._referees[start].stop()

    def close_start(self, start: str) -> None:
        self.stop_start(start)
        if start in self._referees and not self._referees[start].workers:
            del self._referees[start], self._owners[start]

    def remove_client(self, scheduler: Any, client: str) -> None:
        for start in [start for start, (owner, _) in self._owners.items() if owner == client]:
            self.close_start(start)

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        for referee in self._referees.values():
            for seat in [seat for seat, address in referee.workers.items() if address == worker]:
                referee.leave(seat)

    def _hear(self, worker: str, start: str, seat: str, number: int, verb: str, details: Message) -> None:
        """An error here would cost the worker its connection, so a seat that is not known is only told to stop."""
        referee, ticket = self._referees.get(start), Ticket(seat, number)
        if referee is not None and seat in referee.workers:
            referee.leave(seat) if verb == "leave" else getattr(referee, verb)(ticket, **details)
        elif referee is not None and verb == "join" and not referee.stopped and worker in self._scheduler.workers:
            referee.join(ticket, worker)
        else:
            self._send(worker, {"seat": seat, "stop": True})

    def _send(self, worker: str, message: Message) -> None:
        if worker in self._scheduler.workers:
            self._scheduler.worker_send(worker, {"op": NAME, **message})
