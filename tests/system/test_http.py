import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from tocsin_system.http import listen, serving_on


def test_a_request_under_way_is_answered_whole_before_the_server_stops():
    began, page = threading.Event(), bytes(20 << 20)

    def slow(environ, start):
        began.set()
        time.sleep(0.2)
        start("200 OK", [("Content-Length", str(len(page)))])
        return [page]

    def fetch(port):
        link = HTTPConnection("127.0.0.1", port)
        link.request("GET", "/")
        return link.getresponse().read()

    with ThreadPoolExecutor(1) as browser:
        with listen("127.0.0.1", 0, "a test") as listener, serving_on(listener, slow):
            answer = browser.submit(fetch, listener.getsockname()[1])
            assert began.wait(30)
        assert len(answer.result()) == len(page)
