"""One answer of the champion. The model, the server and the clients are three processes, which share the cores."""

import asyncio
from functools import partial

import aiohttp
import httpx
from dspy import XMLAdapter
from dspy.adapters.base import prompt_to_openai_messages

import selfevolve as se
from benchmarks.speed.agent import live_agent
from benchmarks.speed.cases import Case
from benchmarks.speed.inputs import prose, tickets
from benchmarks.speed.model import KNOWN, instant_model
from benchmarks.speed.timing import listening

CALLS, CALLS_EACH = 10, 30


def cases(sized):
    words, clients = sized(60), sized(6)
    with instant_model() as model:
        live_agent(model)
        with listening("serve desk --port 0 --daily-usd 1000") as url:
            yield from one_client(model, url, f"Ticket 1, {prose(words)}", f"{words} words")
            answered, asked = [], [{"text": ticket["text"]} for ticket in tickets(CALLS_EACH)]

            def load():
                answered.extend(asyncio.run(crowd(f"{url}/predict", clients, asked)))

            yield Case(
                f"`POST /predict`, {CALLS_EACH} times from each client", f"{clients} clients", load, through="HTTP"
            )
        with se.Archive() as archive:
            kept = {trace["id"] for trace in se.Logbook(archive, "desk").traces(10**6)}
        assert kept >= set(answered), "An answer has no trace."


def one_client(model, url, text, size):
    def timed(feature, call, peer, through):
        def repeated(one):
            return lambda: [one() for _ in range(CALLS)]

        return Case(feature, size, repeated(call), (peer[0], repeated(peer[1])), through=through, each=CALLS)

    with se.champion("desk") as champion, httpx.Client(trust_env=False) as client:

        def post(address, **body):
            return lambda: client.post(address, json=body).raise_for_status()

        module = se.snapshot("desk")
        bare = "its module, called directly", partial(module, text=text)
        predictor = module.predictors()[0]
        messages = prompt_to_openai_messages(XMLAdapter().format(predictor.signature, predictor.demos, {"text": text}))
        direct = (
            "its prompt, posted to the model",
            post(f"{model.url}/chat/completions", model=KNOWN, messages=messages),
        )
        chat = post(f"{url}/v1/chat/completions", messages=[{"role": "user", "content": text}])
        yield timed("`se.champion`", partial(champion, text=text), bare, "Python")
        yield timed("`POST /predict`", post(f"{url}/predict", text=text), direct, "HTTP")
        yield timed("`POST /v1/chat/completions`", chat, direct, "HTTP")


async def crowd(address, clients, bodies):
    """The ids of the answers. Any status but 200 is an error."""

    async def one():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            return [(await (await session.post(address, json=body)).json())["id"] for body in bodies]

    return [answer for answers in await asyncio.gather(*(one() for _ in range(clients))) for answer in answers]
