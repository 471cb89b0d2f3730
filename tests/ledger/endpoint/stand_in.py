"""An endpoint on loopback, in front of a real chain, that a test gives other habits or makes lie."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tocsin_ledger.ethereum.rpc import Chain, RpcError


class StandIn:
    def __init__(self, upstream):
        self.real = Chain(upstream)
        self.url = ""
        self.requests = []
        """The methods of each HTTP request."""
        self.methods = {}
        """Functions that answer a method in the chain's place. They may raise `fault`."""
        self.gate = lambda path, headers, body: None
        """May give a status and a body in place of any answer."""

    def alter(self, method, change):
        self.methods[method] = lambda *params: change(self.real.request(method, *params))

    def refuse(self, method, message):
        def refusal(*_):
            raise fault(message)

        self.methods[method] = refusal

    def show(self, change):
        """Alters the federation's logs: `change` takes all that the chain has, and gives those to show."""

        def logs(query):
            shown = change(
                self.real.request("eth_getLogs", query | {"fromBlock": "0x0", "toBlock": "latest"})
            )
            first, last = int(query["fromBlock"], 16), int(query["toBlock"], 16)
            return [log for log in shown if first <= int(log["blockNumber"], 16) <= last]

        self.methods["eth_getLogs"] = logs

    def respond(self, path, headers, body):
        if refusal := self.gate(path, headers, body):
            return refusal
        calls = body if isinstance(body, list) else [body]
        self.requests.append([call["method"] for call in calls])
        answers = list(map(self._answer, calls))
        return 200, answers[::-1] if isinstance(body, list) else answers[0]

    def _answer(self, call):
        method, reply = call["method"], {"jsonrpc": "2.0", "id": call["id"]}
        try:
            own = self.methods.get(method)
            return reply | {
                "result": own(*call["params"]) if own else self.real.request(method, *call["params"])
            }
        except RpcError as error:
            return reply | {"error": {"code": error.code, "message": error.message, "data": error.data}}


def fault(message, code=-32000):
    return RpcError("", {"code": code, "message": message})


@contextmanager
def standing_in(upstream):
    stand_in = StandIn(upstream)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, answer = stand_in.respond(self.path, self.headers, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        stand_in.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield stand_in
        finally:
            server.shutdown()
