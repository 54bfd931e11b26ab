"""Programmes on public or simulated data, for the benchmarks."""

from collections.abc import Mapping
from pathlib import Path

import yaml

import fairgate
from benchmarks import national
from fairgate.ops.engine import prepare_command_line

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
SIMULATED_ROWS = 3_000


def public_sets() -> list[str]:
    return [name for name in ("census", "seattle") if (DATA / name).exists()]


def new_programme(root: Path, config: Mapping[str, object]) -> fairgate.Programme:
    root.mkdir()
    (root / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return fairgate.open(root)


def programme_on(name: str, folder: Path, *, small: bool = False, **changes: object) -> fairgate.Programme:
    """A programme with this data set stored. With `small`, only the smaller of the census's two files is."""
    if name == "simulated":
        config = national.CONFIG
        files = _simulated_files(folder)
    else:
        config = yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text())
        files = sorted((DATA / name).iterdir())
    if small and name == "census":
        files = files[:1]
    programme = new_programme(folder / name, config | changes)
    prepare_command_line(programme.root)
    assert not programme.ingest(files).refused
    return programme


def _simulated_files(folder: Path) -> list[Path]:
    """Three small years, and a test year of full size, so that a point of recall can be told from noise."""
    sizes = dict.fromkeys(national.YEARS[-4:-1], SIMULATED_ROWS) | {national.YEARS[-1]: national.ROWS_A_YEAR}
    files = []
    for year, rows in sizes.items():
        files.append(folder / f"{year}.parquet")
        national.simulate(year, rows).audits.to_parquet(files[-1])
    return files
