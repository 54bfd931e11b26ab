"""Runs at the start of each Python process that a test starts: conftest.py puts this folder on PYTHONPATH."""

import gc
import os
import sys

# At the default threshold, a quarter of the time that a process takes to start goes to the garbage collector.
gc.set_threshold(100_000)


def _note(event, arguments):
    """Log each connection and name lookup that the process attempts."""
    host = None
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    if host:
        log = os.open(os.environ["CONNECTIONS_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(log, (host if isinstance(host, bytes) else host.encode()) + b"\n")
        os.close(log)


if "CONNECTIONS_LOG" in os.environ:
    sys.addaudithook(_note)
