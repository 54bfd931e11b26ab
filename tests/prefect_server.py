"""The real Prefect server that tests report to. `python -m tests.prefect_server PORT` starts one by hand.

Pytest gives a second argument, the run's folder. The server then stops when the run ends, however it ends.
"""

import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

import uvicorn
from filelock import FileLock

from fairgate.core.runtime import NO_TELEMETRY

# Of the background services, only those that record task runs and events are left.
SETTINGS = {
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}


def serve(port, home):
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ.update(NO_TELEMETRY | SETTINGS, PREFECT_HOME=str(home))
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")


def stop_after_run(folder):
    with FileLock(folder / "run.lock"):
        os.kill(os.getpid(), signal.SIGKILL)  # Nothing in its database is wanted any more.


def main(port, folder=None):
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="prefect-") as home:
            # Uvicorn raises the signal again once it has stopped, which would leave the folder behind.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            serve(int(port), home)
        return
    folder = Path(folder)
    with FileLock(folder / "server.lock"):
        threading.Thread(target=stop_after_run, args=[folder], daemon=True).start()
        serve(int(port), folder / "server")


if __name__ == "__main__":
    main(*sys.argv[1:])
