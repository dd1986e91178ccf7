"""A scripted chat-completions server that keeps its own tally.

Its task is to name an item's colour. It gets more of them right for instructions that hold `HINT`, for demos, and as
the model `strong`. As a proposer it adds the hint now and then. Replies depend only on the request.
"""

import hashlib
import json
import re
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COLOURS = ("red", "green", "blue")
HINT = "Look closely"
PRICE = {"input": 1.0, "output": 4.0}


def chance(*parts):
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:6]) / 2**48


def items(count):
    return [{"text": f"item {number} on the shelf", "colour": COLOURS[number % 3]} for number in range(count)]


def tagged(**fields):
    return "\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in fields.items())


def field_of(name, text):
    return re.search(rf"<{name}>\n(.*?)\n</{name}>", text, re.DOTALL).group(1)


@dataclass
class Exchange:
    body: dict
    key: str
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def text(self):
        return "\n".join(message["content"] for message in self.body["messages"])

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def role(self):
        if "new_instructions" in self.text or "Provide the new instructions" in self.text:
            return "proposer"
        return "judge" if "<rubric>" in self.last or "## rubric ##" in self.last else "task"


@dataclass
class Reply:
    """What a script may return in place of text."""

    text: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    finish: str = "stop"
    usage: bool = True
    drop: bool = False
    torn: bool = False  # The connection ends halfway through the body.
    raw: str | None = None


def colour_script(exchange):
    return {"proposer": propose, "judge": judge, "task": answer}[exchange.role](exchange)


def answer(exchange):
    number = int(re.findall(r"item (\d+)", exchange.last)[-1])
    messages = exchange.body["messages"]
    skill = 0.4 + 0.45 * (HINT in messages[0]["content"]) + 0.35 * (len(messages) > 2)
    skill += 0.5 * exchange.body["model"].startswith("strong")
    colour = COLOURS[(number + (chance(number) >= skill)) % 3]
    wanted = re.findall(r"<(\w+)>\n\{\1\}", exchange.last) or ["colour"]
    return tagged(**{name: colour if name == "colour" else f"item {number}" for name in wanted})


def teleprompter_script(exchange):
    """Answers whichever fields a teleprompter's own predictor asks for."""
    wanted = re.findall(r"^<(\w+)>$", exchange.last.rpartition("Output format")[2], re.MULTILINE)
    if set(wanted) & {"colour", "note"}:
        return answer(exchange)
    text = f"Name the colour. {HINT}. Variant {int(chance(exchange.text) * 1e6)}."
    return tagged(
        **{name: '<entry key="decide">Look closely</entry>' if name == "module_advice" else text for name in wanted}
    )


def propose(exchange):
    luck = chance(exchange.text)
    text = f"Name the colour. Variant {int(luck * 1e6)}." + f" {HINT}." * (luck < 0.6)
    return tagged(new_instructions=text) if "new_instructions" in exchange.text else f"```\n{text}\n```"


def judge(exchange):
    right = COLOURS[int(re.search(r"item (\d+)", exchange.last).group(1)) % 3]
    if "<answer_a>" not in exchange.last:
        return tagged(reason="Checked.", score=5 if field_of("answer", exchange.last) == right else 1)
    a, b = (field_of(side, exchange.last) == right for side in ("answer_a", "answer_b"))
    return tagged(reason="Checked.", winner="tie" if a == b else "A" if a else "B")


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script=colour_script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.delay = lambda exchange: 0
        self.received, self.billed = [], []
        self.in_flight = self.most_in_flight = 0
        self.lock, self.answering = threading.Lock(), threading.Event()
        self.answering.set()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Tests kill their clients.
            super().handle_error(request, client_address)

    def model(self, name="scripted", **settings):
        return {"model": f"openai/{name}", "api_base": self.url, "price": PRICE, "max_tokens": 200, **settings}

    @property
    def tokens(self):
        return sum(e.prompt_tokens + e.completion_tokens for e in self.billed)

    @property
    def usd(self):
        return sum(e.prompt_tokens * PRICE["input"] + e.completion_tokens * PRICE["output"] for e in self.billed) / 1e6

    def asked(self, role):
        return [exchange for exchange in self.received if "messages" in exchange.body and exchange.role == role]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        exchange = Exchange(body, self.headers.get("Authorization", "").removeprefix("Bearer "))
        with server.lock:
            server.received.append(exchange)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            time.sleep(server.delay(exchange))
            server.answering.wait()
            reply = self._embed(exchange) if self.path.endswith("/embeddings") else self._chat(exchange)
        finally:
            with server.lock:
                server.in_flight -= 1
        self.close_connection = reply.drop or reply.torn
        if not reply.drop:
            self.send_response(reply.status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(reply.raw.encode())}.items():
                self.send_header(name, value)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.raw.encode()[: len(reply.raw) // 2 if reply.torn else None])

    def _chat(self, exchange):
        reply = self.server.script(exchange)
        reply = Reply(reply) if isinstance(reply, str) else reply
        content = {"error": {"message": reply.text or "scripted error", "type": "error"}}
        if reply.status == 200:
            exchange.prompt_tokens, exchange.completion_tokens = len(exchange.text) // 4, len(reply.text) // 4 + 1
            self.server.billed.append(exchange)
            choice = {
                "index": 0,
                "message": {"role": "assistant", "content": reply.text},
                "finish_reason": reply.finish,
            }
            usage = {"prompt_tokens": exchange.prompt_tokens, "completion_tokens": exchange.completion_tokens}
            usage["total_tokens"] = sum(usage.values())
            content = {"id": "c", "object": "chat.completion", "model": exchange.body["model"], "choices": [choice]}
            content |= {"usage": usage} if reply.usage else {}
        return Reply(**vars(reply) | {"raw": reply.raw or json.dumps(content)})

    def _embed(self, exchange):
        texts = exchange.body["input"]
        exchange.prompt_tokens = sum(len(text) // 4 + 1 for text in texts)
        self.server.billed.append(exchange)
        data = [{"object": "embedding", "index": i, "embedding": [len(text), 1.0]} for i, text in enumerate(texts)]
        usage = {"prompt_tokens": exchange.prompt_tokens, "total_tokens": exchange.prompt_tokens}
        return Reply(raw=json.dumps({"object": "list", "model": exchange.body["model"], "data": data, "usage": usage}))

    def log_message(self, *_):
        pass
