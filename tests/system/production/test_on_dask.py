"""Fitting and scoring on a Dask cluster."""

import pandas as pd
import pytest

from fairgate.core.errors import ExitCode
from fairgate.ops.simulate import simulate_audits
from tests.support import wait_until
from tests.system.production.support import CommandLine
from tests.system.services import listening


class TestDask:
    WORKERS = ("dask-1", "dask-2")

    @pytest.fixture(scope="class")
    @classmethod
    def on_dask(cls, services, tmp_path_factory):
        """A programme like `serving`, whose champion was fitted on two workers."""
        port = services.ports["dask"]
        address = f"tcp://127.0.0.1:{port}"
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        services.start("scheduler", ["dask", "scheduler", "--port", port, *quiet], services.env)
        wait_until(lambda: listening(port))
        for name in cls.WORKERS:
            command = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *quiet]
            services.start(name, command, services.env)
        run = CommandLine(services, tmp_path_factory.mktemp("dask"), "on-dask")
        run.env["FAIRGATE_DASK_ADDRESS"] = address
        wait_until(lambda: "2 workers" in run("doctor").out)
        yield run.promote()
        for name in (*cls.WORKERS, "scheduler"):
            services.stop(name)

    def test_each_worker_fits_a_window(self, services, on_dask):
        for name in self.WORKERS:
            assert "-year window" in services.log(name)

    def test_it_gives_the_same_model_and_checks(self, serving, on_dask):
        assert on_dask.decision["provenance"]["model_hash"] == serving.decision["provenance"]["model_hash"]
        assert on_dask.decision["checks"] == serving.decision["checks"]

    def test_it_gives_the_same_scores(self, services, serving, on_dask, tmp_path):
        cases = tmp_path / "cases.parquet"
        simulate_audits(2023, 250_000).to_parquet(cases)

        def scores(run):
            out = tmp_path / f"{run.root.name}.parquet"
            done = run("score", cases, "--out", out)
            assert done.code == ExitCode.DONE, done.err
            return pd.read_parquet(out)

        pd.testing.assert_frame_equal(scores(on_dask), scores(serving))
        assert "score a part" in "".join(map(services.log, self.WORKERS))
