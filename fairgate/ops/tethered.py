"""Run a module as `python -m` would, but only for as long as the parent process lives.

    python -m fairgate.ops.tethered MODULE [ARGUMENT...]

The parent must give it a process group of its own, and a pipe for standard input, which closes even if the
parent is killed outright.
"""

import os
import runpy
import signal
import sys
import threading
import time

STOP_SECONDS = 20


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    if sys.platform == "win32":
        os._exit(1)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
