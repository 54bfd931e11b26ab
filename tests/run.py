"""What all the processes of one test run share: a folder, a Prefect server and programmes to copy."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

import fairgate
from tests.support import ROOT, answers, free_port, wait_until


class SharedRun:
    """Made by pytest's first process, which hands `folder` and `port` to its workers."""

    def __init__(self, folder=None, port=None):
        self.owner = folder is None
        self.folder = Path(folder or tempfile.mkdtemp(prefix="tests-"))
        self.port = port or free_port()
        self.own_server = os.environ.get("TEST_PREFECT_API_URL")
        self.url = self.own_server or f"http://127.0.0.1:{self.port}/api"
        self._running = FileLock(self.folder / "run.lock")
        self._server = None
        self._ready = False
        if self.owner:
            self._running.acquire()

    def start_server(self):
        """Start the server, unless another worker or the developer has, and wait for it."""
        if not self._ready:
            self._start_server()
            self._ready = True

    def _start_server(self):
        if self.own_server:
            assert answers(f"{self.url}/health"), (
                "No server is at TEST_PREFECT_API_URL. Start it, or unset it."
            )
            return
        log = self.folder / "server.log"
        with FileLock(self.folder / "start.lock"):
            if not log.exists():
                command = [sys.executable, "-m", "tests.prefect_server", str(self.port), str(self.folder)]
                with log.open("w") as output:
                    self._server = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output)
                wait_until(lambda: self._server.poll() is not None or answers(f"{self.url}/health"), 300)
        assert answers(f"{self.url}/health", timeout=60), log.read_text()

    def end(self):
        if not self.owner:
            return
        self._running.release()
        with FileLock(self.folder / "server.lock"):
            if self._server:
                self._server.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Templates:
    """Programmes by name. Each is built once, by the first worker that asks. Copy one before changing it."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def __getitem__(self, name):
        return self.once(name, getattr(self, f"_{name}"))

    def once(self, name, build):
        """The programme that `build(root)` makes at `root`."""
        place = self.folder / name
        with FileLock(self.folder / f"{name}.lock"):
            if not (place / "built").exists():
                shutil.rmtree(place, ignore_errors=True)
                build(place / name)
                (place / "built").touch()
        return fairgate.open(place / name)

    def _stored(self, root):
        from tests.workspaces import add_years, configure

        add_years(configure(root), 2020, 2021, 2022)

    def _pending(self, root):
        self._copy("stored", root).retrain()

    def _promoted(self, root):
        from tests.workspaces import sign

        sign(self._copy("pending", root), 1)

    def _succeeded(self, root):
        from tests.workspaces import add_years

        add_years(self._copy("promoted", root), 2023).retrain()

    def _awaiting_a_sample(self, root):
        """Version 1 was tested on 1,000 audits, which leave its wrong flags open."""
        from tests.workspaces import add_years, configure

        gate = {"limits": [0.8, 1.25], "interval_limits": [0.67, 1.5]}
        programme = add_years(configure(root, data={"person": "case_id"}, gate=gate), 2021)
        assert add_years(programme, 2022, cases=1000).retrain().verdict == "review"

    def _copy(self, name, root):
        return fairgate.open(shutil.copytree(self[name].root, root))
