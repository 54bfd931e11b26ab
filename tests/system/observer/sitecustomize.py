"""On PYTHONPATH, this notes each connection and name lookup that any Python process attempts."""

import os
import sys


def _note(event, arguments):
    host = None
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    if host:
        log = os.open(os.environ["CONNECTIONS_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(log, (host if isinstance(host, bytes) else host.encode()) + b"\n")
        os.close(log)


sys.addaudithook(_note)
