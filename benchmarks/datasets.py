"""Workspaces of public or simulated data, for the benchmarks."""

from pathlib import Path

import yaml

from benchmarks import national
from fairgate.audits.ingest import ingest_file
from fairgate.storage.workspace import Workspace

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
SIMULATED_ROWS = 3_000


def public_sets() -> list[str]:
    return [name for name in ("census", "seattle") if (DATA / name).exists()]


def workspace_of(name: str, folder: Path, *, small: bool = False, **changes: object) -> Workspace:
    """With `small`, only the smaller of the census's two files is used."""
    root = folder / name
    root.mkdir()
    if name == "simulated":
        config, files = national.CONFIG, [root / f"{year}.parquet" for year in national.YEARS[-4:]]
        for file in files:
            year = int(file.stem)
            # The test year is full size, so that a point of recall can be told from noise.
            national.simulate(year, national.ROWS_A_YEAR if year == national.YEARS[-1] else SIMULATED_ROWS)[
                0
            ].to_parquet(file)
    else:
        config, files = (
            yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text()),
            sorted((DATA / name).iterdir()),
        )
    (root / "fairgate.yaml").write_text(yaml.safe_dump(config | changes, sort_keys=False))
    for file in files[:1] if small and name == "census" else files:
        assert ingest_file(Workspace(root), str(file)).status == "accepted"
    return Workspace(root)
