"""Who may use the console. It shows traffic and takes writes, so each request must pass, in this order:

1. It names this machine. A web page can point a name of its own at loopback.
2. No other site or port sent it.
3. It has the token, as a bearer token or as the cookie that the console's address leaves.
"""

import hashlib
import secrets

from flask import Response, redirect, request
from werkzeug import Response as Answer

COOKIE = "tocsin_console"
_OWN_NAMES = ("127.0.0.1", "localhost")


class Guard:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        # Browsers send a cookie to every port of a host. One for a secret path reaches no other server.
        self.root = "/" + hashlib.sha256(self.token.encode()).hexdigest()[:16]

    def check(self) -> Answer | None:
        host, headers = request.headers.get("Host", ""), request.headers
        name, _, port = host.lower().partition(":")
        if name not in _OWN_NAMES or (port and not port.isdigit()):
            return _refusal(421, "The console answers only to 127.0.0.1 and localhost.")
        own, site = f"http://{host}", headers.get("Sec-Fetch-Site", "none")
        if headers.get("Origin", own) != own or site not in ("same-origin", "none"):
            return _refusal(403, "The console takes no request from another page. Paste its address instead.")
        if request.path == "/" and self._is_token(request.args.get("token", "")):
            answer = redirect(f"{self.root}/", 303)
            answer.set_cookie(COOKIE, self.token, path=self.root, httponly=True, samesite="Strict")
            return answer
        if self._is_token(headers.get("Authorization", "").removeprefix("Bearer ")):
            return redirect(f"{self.root}/", 303) if request.path == "/" else None
        if not self._is_token(request.cookies.get(COOKIE, "")):
            return _refusal(
                401, "Open the address that `tocsin console` printed. Each start makes a new one."
            )
        if request.method not in ("GET", "HEAD") and "Origin" not in headers:
            return _refusal(403, "A verdict must come from the console's own pages.")
        return None

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.token.encode())


def _refusal(status: int, sentence: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(f"{sentence}\n", status, headers, mimetype="text/plain")
