"""What the servers ask of a stranger, and what Prometheus gets from the site."""

import httpx
import yaml

from tests.support import ROOT, answers, free_port, wait_until
from tests.system.production.support import CommandLine


def test_every_service_wants_credentials(services):
    assert httpx.get(f"{services.url('s3')}/fairgate").status_code == 403
    assert httpx.post(f"{services.url('prefect')}/api/flows/filter").status_code == 401
    assert httpx.get(f"{services.url('mlflow')}/api/2.0/mlflow/registered-models/search").status_code == 401


def test_prometheus_loads_the_rules_and_scrapes_the_site(services, tmp_path):
    run = CommandLine(services, tmp_path, "scraped")
    site_port = free_port()
    command = ["fairgate", "-C", run.root, "serve", "--port", site_port]
    services.start("site", command, run.env | {"FAIRGATE_METRICS_TOKEN": "token"})
    job = {
        "job_name": "fairgate",
        "scrape_interval": "2s",
        "authorization": {"credentials": "token"},
        "static_configs": [{"targets": [f"127.0.0.1:{site_port}"]}],
    }
    (tmp_path / "prometheus.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(ROOT / "deploy/prometheus-rules.yaml")], "scrape_configs": [job]})
    )
    address = f"127.0.0.1:{free_port()}"
    options = [
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={tmp_path}/tsdb",
    ]
    services.start("prometheus", ["prometheus", *options])
    api = f"http://{address}/api/v1"
    wait_until(lambda: answers(f"{api}/rules"))
    assert len(httpx.get(f"{api}/rules").json()["data"]["groups"][0]["rules"]) == 9
    not_serving = {"query": 'fairgate_serving{programme="scraped"} == 0'}
    wait_until(lambda: httpx.get(f"{api}/query", params=not_serving).json()["data"]["result"])
