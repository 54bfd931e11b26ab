"""The demo, moved from its own folder to PostgreSQL, S3 and an MLflow server."""

import shutil

import pandas as pd
import yaml

from fairgate.core.errors import ExitCode
from tests.support import fairgate
from tests.system.production.support import PASSWORD, SIGNED


def test_the_demo_is_copied_and_verifies_there(services, tmp_path):
    root, there = tmp_path / "demo", {"env": services.env, "stdin": PASSWORD}
    assert fairgate(tmp_path, "demo", root, env={"PREFECT_API_URL": ""}).code == ExitCode.DONE
    fairgate(root, "account", "add", "officer", "--role", "reviewer", stdin=PASSWORD)
    name = yaml.safe_load((root / "fairgate.yaml").read_text())["name"]
    before = fairgate(root, "status", "--json").json
    assert "fairgate migrate --copy" in fairgate(root, "verify", **there).err

    bucket = services.bucket()
    bucket.call_s3("put_object", Bucket="fairgate", Key=f"files/{name}/heads/", Body=b"")  # A folder marker.
    moved = fairgate(root, "migrate", "--copy", "--json", **there)
    assert moved.code == ExitCode.DONE, moved.err
    assert services.champion_in_mlflow(name) == str(before["champion"])

    cases = root / "simulated_caseload.csv"
    refused = fairgate(root, "score", cases, "--out", tmp_path / "scores.csv")
    assert (refused.code, "moved to shared services" in refused.err) == (ExitCode.USAGE, True)

    shutil.rmtree(root / "store")
    head = moved.json["copied"]["head"]
    verified = fairgate(root, "verify", "--replay", before["champion"], "--head", head, "--json", **there)
    assert (verified.json["ok"], verified.json["head"]) == (True, head)

    # The cases come as a folder of parts in the bucket, as a warehouse would leave them.
    frame = pd.read_csv(cases, dtype="str")
    for sex, part in frame.groupby("sex"):
        bucket.pipe(f"fairgate/exports/cases/sex={sex}/part-0.parquet", part.drop(columns="sex").to_parquet())
    scored = fairgate(
        root, "score", "s3://fairgate/exports/cases", "--out", tmp_path / "s.csv", "--json", **there
    )
    assert scored.json["rows"] == len(frame)
    assert fairgate(root, "suspend", *SIGNED, **there).code == ExitCode.DONE
