"""A miniature model, and local servers that speak each service's dialect."""

import json
import os
import select
import socket
import socketserver
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from mnemo.config.keys import Embedding
from mnemo.embedding import open_embedder
from mnemo.embedding.local import torch_folder
from tests.helpers import write

needs_torch = pytest.mark.skipif(not torch_folder(), reason="needs the torch extra")

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "ask", "doc", "red", "green", "blue", "cat", "dog", "bird"]
WIDTH = 32
KEY = "sk-local-0123456789"


def embedder(env=None, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return open_embedder(Embedding(**settings), {**inherited, "TEST_KEY": KEY, **(env or {})})


def write_json(folder, files):
    write(folder, {name: json.dumps(content) for name, content in files.items()})


def tiny_model(folder, seed=0, kind="bert", pooling=None, **config):
    """A one-layer encoder with random weights, saved as sentence-transformers would."""
    layer = "encoder.layer.0."
    linears = ["attention.self.query", "attention.self.key", "attention.self.value"]
    linears += ["attention.output.dense", "intermediate.dense", "output.dense"]
    shapes = {
        "embeddings.word_embeddings.weight": (len(WORDS), WIDTH),
        "embeddings.position_embeddings.weight": (16, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
        **{f"{layer}{name}.weight": (WIDTH, WIDTH) for name in linears},
        **{f"{layer}{name}.bias": (WIDTH,) for name in linears},
    }
    chance = np.random.default_rng(seed)
    weights = {name: chance.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
    for name in "embeddings.", f"{layer}attention.output.", f"{layer}output.":
        weights[f"{name}LayerNorm.weight"] = np.ones(WIDTH, np.float32)
        weights[f"{name}LayerNorm.bias"] = np.zeros(WIDTH, np.float32)
    shape = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "vocab_size": len(WORDS)}
    shape |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 16}
    usual = {"model_type": kind, "hidden_act": "gelu", "layer_norm_eps": 1e-12, "pad_token_id": 1}
    write_json(
        folder,
        {
            "config.json": shape | usual | config,
            "modules.json": [module("Transformer", ""), module("Pooling", "1_Pooling")],
            "1_Pooling/config.json": pooling or {"pooling_mode_mean_tokens": True},
        },
    )
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def module(kind, path):
    return {"type": f"sentence_transformers.models.{kind}", "path": path}


@contextmanager
def serving(answer):
    """Yields the URL of a server whose `answer(request)` gives a status, headers and a body, or None."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            if not (reply := answer(self)):
                return
            status, headers, body = reply
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

        do_GET = do_HEAD = do_POST = respond

        def log_message(self, *_):
            pass

    with _running(ThreadingHTTPServer, Handler) as address:
        yield f"http://{address}"


@contextmanager
def socks_proxy(url):
    """Yields the address of a SOCKS 5 proxy that leads only to the local `url`, and a list of its connections."""
    port, connections = int(url.rpartition(":")[2]), []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            client.recv(256)
            client.sendall(b"\5\0")
            connections.append(client.recv(512))
            with socket.create_connection(("127.0.0.1", port)) as server:
                client.sendall(b"\5\0\0\1" + bytes(6))
                while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                    (server if source is client else client).sendall(data)

    with _running(socketserver.ThreadingTCPServer, Handler) as address:
        yield address, connections


@contextmanager
def _running(kind, handler):
    with kind(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def bag_of_words(text):
    vector = [0.0] * 63 + [0.1]
    for word in text.split():
        vector[zlib.crc32(word.encode()) % 63] += 3
    return vector


class Service:
    """Checks the path, the key and the published limits. `faults` are answered first, one a request."""

    def __init__(self, provider):
        self.provider = provider
        self.most_texts = {"openai": 2048, "voyage": 1000, "gemini": 100}.get(provider, 10**9)
        self.most_bytes = {"openai": 300_000, "voyage": 120_000}.get(provider, 10**9)
        self.longest = {"openai": 8192}.get(provider, 10**9)
        self.requests = []
        self.faults = []
        self.refused = 0

    def __call__(self, request):
        self.requests.append(request)
        if self.faults:
            return self.faults.pop(0)
        body, gemini = request.body, self.provider == "gemini"
        path = {"ollama": "/api/embed"}.get(self.provider, "/v1/embeddings")
        if gemini:
            path = f"/v1beta/{body['requests'][0]['model']}:batchEmbedContents"
        if request.path != path:
            return 404, {}, {"error": "no such route"}
        key = request.headers["x-goog-api-key" if gemini else "Authorization"]
        if self.provider != "ollama" and key != (KEY if gemini else f"Bearer {KEY}"):
            return 401, {}, {"error": f"Incorrect API key provided: {key}"}
        texts = self.texts(request)
        sizes = [len(text.encode()) for text in texts]
        if len(texts) > self.most_texts or sum(sizes) > self.most_bytes or max(sizes) > self.longest:
            self.refused += 1
            return 400, {}, {"error": "too many tokens in the batch"}
        if not all(texts):
            return 400, {}, {"error": "empty input"}
        vectors = [bag_of_words(text) for text in texts]
        if gemini or self.provider == "ollama":
            return 200, {}, {"embeddings": [{"values": row} for row in vectors] if gemini else vectors}
        return 200, {}, {"data": [{"index": at, "embedding": row} for at, row in enumerate(vectors)][::-1]}

    def texts(self, request):
        return request.body.get("input") or [
            r["content"]["parts"][0]["text"] for r in request.body["requests"]
        ]


@contextmanager
def service(provider):
    """Yields the server, whose `settings` point an embedder at it."""
    server = Service(provider)
    with serving(server) as url:
        server.settings = {"provider": provider, "url": url, "api_key_env": "TEST_KEY"}
        yield server
