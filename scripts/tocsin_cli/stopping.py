"""How a long-running process is asked to stop."""

import signal
import threading


def stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting an event takes a lock that the interrupted main thread may hold.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
