"""A real OpenAI-compatible endpoint on loopback, whose answers, delay and faults a test sets."""

import json
import select
import sys
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-scripted-0123456789"
ZEROS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "null": None}


def zero_value(schema, root=None):
    """Return the emptiest value that fits a JSON schema."""
    root = root or schema
    if "$ref" in schema:
        return zero_value(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return zero_value(schema["anyOf"][0], root)
    kind = schema["type"][0] if isinstance(schema["type"], list) else schema["type"]
    if kind == "object":
        return {name: zero_value(part, root) for name, part in schema["properties"].items()}
    return ZEROS[kind]


@dataclass
class Seen:
    """A request that the endpoint received."""

    body: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def role(self):
        """generator, refiner, guard or synthesis; or probe, when a model is being tried out."""
        return self.body.get("response_format", {}).get("json_schema", {}).get("name")

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.body["messages"])

    @property
    def question(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Response:
    """A fault that is given whole."""

    status: int
    body: dict
    headers: dict = field(default_factory=dict)


def error(status, message, **fields):
    return Response(status, {"error": {"message": message, **fields}})


class CutOff:
    """A fault: the tokens run out after this text."""

    def __init__(self, text):
        self.text = text


def completion(content, finish_reason="stop", **fields):
    choice = {"message": {"content": content, **fields}, "finish_reason": finish_reason}
    return Response(200, {"choices": [choice]})


class ScriptedEndpoint:
    """Use it in a `with` block, and give the product its `environment`.

    `answer(seen)` returns fields to lay over the schema's zero values, or the reply's whole text.
    `delay` is in seconds, or a function of the request. A fault is an HTTP status, "bad_json",
    "wrong_shape", "truncated", "html", "temperature" (refused, as by a reasoning model), "hang",
    "disconnect", "endless_error", "redirect", "slow_down" or a `Response`. Each of `faults` strikes
    once, and `fault`, which may be a function of the request, for as long as it is set.
    """

    def __init__(self, answer=None, delay=0.0, port=0):
        self.answer = answer
        self.delay = delay
        self.fault = None
        self.faults = deque()
        self.requests = []
        self.cancelled = []  # those whose client hung up before the reply
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.endpoint = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.environment = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": API_KEY}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def asked(self, role):
        return [seen for seen in self.requests if seen.role == role]

    def next_fault(self, seen):
        if self.faults:
            return self.faults.popleft()
        return self.fault(seen) if callable(self.fault) else self.fault

    def text_for(self, seen):
        answer = self.answer(seen) if self.answer and seen.role != "probe" else None
        if isinstance(answer, str) or seen.schema is None:
            return answer or ""
        zeros = zero_value(seen.schema)
        return json.dumps({name: (answer or {}).get(name, zero) for name, zero in zeros.items()})


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        endpoint = self.server.endpoint
        payload = self.rfile.read(length := int(self.headers["Content-Length"]))
        if endpoint._closing.is_set() or len(payload) < length:
            self.close_connection = True
            return
        seen = Seen(json.loads(payload))
        endpoint.requests.append(seen)
        fault = endpoint.next_fault(seen)
        delay = endpoint.delay(seen) if callable(endpoint.delay) else endpoint.delay
        if self._client_leaves_within(None if fault == "hang" else delay):
            endpoint.cancelled.append(seen)
            self.close_connection = True
        elif fault == "disconnect":
            self.close_connection = True
        elif self.headers["Authorization"] != f"Bearer {API_KEY}":
            # As OpenAI does, repeat the key, so that tests can see whether it gets logged.
            self._fail(401, f"Incorrect API key provided: {self.headers['Authorization']}")
        elif isinstance(fault, Response):
            self._send(fault.status, json.dumps(fault.body), fault.headers)
        elif isinstance(fault, int):
            self._fail(fault, "scripted fault")
        elif fault == "temperature":
            self._fail(400, "only the default is supported", param=fault)
        elif fault == "endless_error":
            self._fail(500, "x" * (3 << 20))
        elif fault == "redirect":
            self._send(307, "", headers={"Location": f"{endpoint.url}/elsewhere"})
        elif fault == "slow_down":
            self._send(429, "", headers={"Retry-After": "60"})
        elif fault == "html":
            self._send(200, "<html>Sign in to this network</html>", {"Content-Type": "text/html"})
        else:
            self._complete(seen, fault)

    def _client_leaves_within(self, seconds):
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        return bool(poller.poll(None if seconds is None else seconds * 1000))

    def _complete(self, seen, fault):
        broken = {"bad_json": "Sure! Here is", "wrong_shape": '{"x": 1}', "truncated": '{"a": "'}
        if isinstance(fault, CutOff):
            broken["truncated"], fault = fault.text, "truncated"
        text = broken[fault] if fault else self.server.endpoint.text_for(seen)
        usage = {"prompt_tokens": len(seen.prompt) // 4, "completion_tokens": len(text) // 4}
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": text},
            "finish_reason": "length" if fault == "truncated" else "stop",
        }
        reply = {"object": "chat.completion", "model": seen.model, "choices": [choice]}
        self._send(200, json.dumps({**reply, "usage": usage}))

    def _fail(self, status, message, param=None):
        self._send(status, json.dumps({"error": {"message": message, "param": param}}))

    def _send(self, status, text, headers=()):
        payload = text.encode()
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | dict(headers)).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
