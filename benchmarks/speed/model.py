"""A scripted model in another process, which answers at once.

Each prompt gets its own share of the tickets right, and none gets all, so no search runs out of work.
"""

import re
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.speed.inputs import prose, team_of
from benchmarks.speed.timing import LEAN
from tests.support.server import PRICE, Server, chance, tagged

# DSPy searches its catalogue on each direct call of a model that it does not list, which slows every peer.
KNOWN, UNKNOWN = "gpt-4o-mini", "in-house-model"
THREADS = 16


def script(exchange):
    fields = re.findall(r"(?m)^<(\w+)>$", exchange.last.partition("Output format")[2])
    if "team" in fields:
        number, prompt = int(re.findall(r"Ticket (\d+)", exchange.last)[-1]), exchange.body["messages"][:-1]
        return tagged(team=team_of(number + (chance(number, prompt) > 0.45 + 0.3 * chance(prompt))))
    text = f"Send the ticket to its team. {prose(80, exchange.text)}."
    special = {"module_advice": f'<entry key="self">{text}</entry>', "score": 4, "winner": "A"}
    return tagged(**{field: special.get(field, text) for field in fields}) if fields else f"```\n{text}\n```"


@dataclass
class Model:
    url: str
    tally: object

    @property
    def calls(self):
        return self.tally.value

    def entry(self, name=KNOWN):
        """As a config names it."""
        return {"model": f"openai/{name}", "api_base": self.url, "price": PRICE, "max_tokens": 1000}


@contextmanager
def instant_model():
    addresses, tally = LEAN.Queue(), LEAN.Value("q")
    process = LEAN.Process(target=_serve, args=(addresses, tally), daemon=True)
    process.start()
    try:
        yield Model(addresses.get(timeout=60), tally)
    finally:
        process.kill()


def _serve(addresses, tally):
    def counted(exchange):
        with tally.get_lock():
            tally.value += 1
        server.received.clear()
        server.billed.clear()
        return script(exchange)

    server = Server(counted)
    addresses.put(server.url)
    server.serve_forever()
