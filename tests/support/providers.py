"""A server that speaks each provider's wire format, and says what it is told to."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.server import PRICE

# name: the model's settings, the path of its `api_base`, and the path that it must be asked at
_CHAT = ("/v1", "/v1/chat/completions")
PROVIDERS = {
    "openai": ({"model": "openai/gpt-4o-mini"}, *_CHAT),
    "responses": ({"model": "openai/gpt-5", "model_type": "responses"}, "/v1", "/v1/responses"),
    "anthropic": ({"model": "anthropic/claude-haiku-4-5"}, "/v1", "/v1/messages"),
    "gemini": ({"model": "gemini/gemini-2.5-flash"}, "/v1beta", ":generateContent"),
    "vllm": ({"model": "hosted_vllm/served", "price": PRICE}, *_CHAT),
    "ollama": ({"model": "ollama_chat/served", "price": PRICE}, "", "/v1/chat/completions"),
    "compatible": ({"model": "openai/served", "price": PRICE}, *_CHAT),
    "litellm": ({"model": "openai/served", "price": PRICE, "engine": "litellm"}, *_CHAT),
}


@dataclass
class Wire:
    """A status of None drops the connection."""

    body: object = None
    status: int | None = 200
    headers: dict = field(default_factory=dict)


def chat(text="red", finish="stop", usage=(100, 10, 110), details=None, **top):
    counts = usage and dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), usage, strict=True))
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    body = {"id": "c", "object": "chat.completion", "model": "served", "choices": [choice]}
    return Wire(body | {"usage": counts and counts | (details or {})} | top)


def responses(text="red", **top):
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
    usage = {"input_tokens": 100, "output_tokens": 60, "total_tokens": 160}
    usage |= {"input_tokens_details": {"cached_tokens": 40}, "output_tokens_details": {"reasoning_tokens": 50}}
    return Wire({"object": "response", "status": "completed", "error": None, "output": output, "usage": usage} | top)


def messages(text="red", finish="end_turn", **usage):
    body = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}], "stop_reason": finish}
    return Wire(body | {"model": "claude", "usage": {"input_tokens": 100, "output_tokens": 10} | usage})


def gemini(text="red", finish="STOP", **usage):
    candidate = {"content": {"role": "model", "parts": [{"text": text}] if text else []}, "finishReason": finish}
    counts = {"promptTokenCount": 100, "candidatesTokenCount": 10} | usage
    total = sum(count for name, count in counts.items() if name != "cachedContentTokenCount")
    return Wire({"candidates": [candidate], "usageMetadata": counts | {"totalTokenCount": total}})


def answer_of(provider):
    return {"responses": responses, "anthropic": messages, "gemini": gemini}.get(provider, chat)()


def refusal(provider, status, kind, message, headers=None):
    error = {
        "anthropic": {"type": "error", "error": {"type": kind, "message": message}},
        "gemini": {"error": {"code": status, "message": message, "status": kind}},
        "vllm": {"error": {"message": message, "type": kind, "param": None, "code": status}},
    }.get(provider, {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": kind}})
    return Wire(error, status, headers or {})


class Providers(ThreadingHTTPServer):
    """`script` is given each request's body, and returns a `Wire`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.path, self.received = None, "", []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def model(self, provider, **changes):
        settings, base, self.path = PROVIDERS[provider]
        self.script = self.script or (lambda _: answer_of(provider))
        return {**settings, "api_base": f"http://127.0.0.1:{self.server_port}{base}", **changes}

    def says(self, *wires):
        """One after the other, and the last from then on."""
        self.script = lambda _: wires[min(len(self.received), len(wires)) - 1]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(body)
        is_served = self.path.endswith((self.server.path, "/embeddings"))
        wire = self.server.script(body) if is_served else Wire("404 page not found", 404)
        if wire.status is not None:
            content = (wire.body if isinstance(wire.body, str) else json.dumps(wire.body)).encode()
            self.send_response(wire.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(content),
                **wire.headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
