"""A download or conversion that is broken off leaves nothing that passes for whole, and the next run finishes it."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

import selfevolve as se
from selfevolve.data.downloads import public_file
from selfevolve.models import weights

COMMIT, WIDTH = "c" * 40, 64
LAST_SHARD = "model-2.safetensors"
FETCH = "from selfevolve.models.weights import fetch; fetch('owner/tiny')"


def checkpoint():
    """The files of a SmolLM model of one layer, in two shards."""
    rng, parts = np.random.default_rng(0), [f"self_attn.{x}" for x in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
    matrices = {f"model.layers.0.{part}_proj.weight": rng.random((WIDTH, WIDTH), np.float32) for part in parts}
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    others = {f"model.{name}.weight": np.ones(WIDTH, np.float32) for name in norms}
    others["model.embed_tokens.weight"] = rng.random((3, WIDTH), np.float32)
    config = {"model_type": "llama", "vocab_size": 3, "rms_norm_eps": 1e-5, "rope_theta": 1e4}
    config |= dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1)
    config |= dict.fromkeys(["hidden_size", "intermediate_size", "max_position_embeddings"], WIDTH)
    texts = {
        "config.json": config | {"tie_word_embeddings": True},
        "tokenizer_config.json": {"chat_template": "{{ messages }}"},
        "tokenizer.json": {
            "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
            "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
            "added_tokens": [],
        },
    }
    shards = {"model-1.safetensors": save(others), LAST_SHARD: save(matrices)}
    return {name: json.dumps(text).encode() for name, text in texts.items()} | shards


FILES = checkpoint()


class Hub(BaseHTTPRequestHandler):
    """Sends half of the last shard and then calls the next of `server.faults`, while there is one."""

    def do_GET(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        tree = [
            {"type": "file", "path": n, "size": len(f), "oid": hashlib.sha1(f).hexdigest()} for n, f in FILES.items()
        ]
        listing = tree if "/tree/" in self.path else {"id": "owner/tiny", "sha": COMMIT}
        content = FILES.get(name) or json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET" and name == LAST_SHARD and self.server.faults:
            self.wfile.write(content[: len(content) // 2])
            self.server.faults.pop()()
        elif self.command == "GET":
            self.wfile.write(content)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.faults, server.url = [], f"http://127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGINGFACE_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("SELFEVOLVE_MODELS", str(tmp_path / "models"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(hub):
    Path("checkpoint").mkdir()
    for name, content in FILES.items():
        Path("checkpoint", name).write_bytes(content)
    return Path("checkpoint")


def run(code, killed_by=None):
    process = subprocess.Popen([sys.executable, "-c", code])
    if killed_by is not None:
        killed_by.faults.append(process.kill)
    return process.wait(timeout=60)


def test_a_model_is_finished_after_a_kill_in_its_download_a_dropped_connection_and_a_kill_in_its_conversion(
    hub, folder
):
    stored, whole = weights.stored_at("owner/tiny"), weights.fetch(str(folder)).read_bytes()
    assert run(FETCH, killed_by=hub) == -signal.SIGKILL
    assert not stored.exists()

    hub.faults.append(lambda: None)
    download = "from selfevolve.models.weights import _download; _download('owner/tiny', ['*'])"
    limits = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({len(whole) - 100},) * 2)"
    mortal = "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    assert run(f"import resource, signal, gguf; {download}; {mortal}; {limits}; {FETCH}") == -signal.SIGXFSZ
    assert [file.stat().st_size for file in stored.parent.glob("*.partial")] == [len(whole) - 100]
    assert not (stored.exists() or hub.faults)

    assert run(FETCH) == 0
    assert stored.read_bytes() == whole
    assert not list(stored.parent.glob("*.partial"))


@pytest.mark.parametrize(("kept", "cause"), [(1000, "cut short"), (None, "4 of the model's 11 tensors")])
def test_a_checkpoint_that_was_copied_in_part_is_refused(folder, kept, cause):
    (folder / LAST_SHARD).unlink()
    if kept:
        (folder / LAST_SHARD).write_bytes(FILES[LAST_SHARD][:kept])
    with pytest.raises(se.InputError, match=cause):
        weights.fetch(str(folder))
    assert not weights.stored_at(str(folder)).exists()


def test_a_data_file_is_finished_after_a_kill_and_a_dropped_connection_and_leaves_no_scraps(hub):
    arguments = ("file", f"{hub.url}/{LAST_SHARD}", None)
    code = f"from selfevolve.data.downloads import public_file; public_file(*{arguments}, download=True)"
    assert run(code, killed_by=hub) == -signal.SIGKILL
    hub.faults.append(lambda: None)
    with pytest.raises(se.InputError, match="IncompleteRead"):
        public_file(*arguments, download=True)
    assert public_file(*arguments, download=True).read_bytes() == FILES[LAST_SHARD]
    assert {file.name for file in Path("data-cache").iterdir()} == {"file", ".locks"}
