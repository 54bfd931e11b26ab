"""`migrate` makes the bucket. SeaweedFS has no regions, so these tests read the request that S3 would get."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest
from s3fs import S3FileSystem

from tests.workspaces import configure

pytestmark = pytest.mark.slow


@pytest.fixture
def regions_asked_for(monkeypatch, tmp_path):
    """An S3 address with nothing in it. Gives the location in each request for a new bucket."""
    regions = []

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            regions.append(ElementTree.fromstring(body).findtext("{*}LocationConstraint") if body else None)
            self.answer(200)

        def do_GET(self):
            self.answer(200, b"<ListBucketResult/>") if regions else self.answer(404)

        def do_HEAD(self):
            self.answer(404)

        def answer(self, status, body=b""):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in {
            "FAIRGATE_FILES_URL": "s3://claims/files",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "aws-config"),
        }.items():
            monkeypatch.setenv(name, value)
        S3FileSystem.clear_instance_cache()
        yield regions
        S3FileSystem.clear_instance_cache()
        server.shutdown()


@pytest.mark.parametrize(
    ("variables", "location"),
    [
        ({"AWS_DEFAULT_REGION": "eu-north-1"}, "eu-north-1"),
        ({"AWS_REGION": "eu-west-2"}, "eu-west-2"),
        ({"AWS_DEFAULT_REGION": "us-east-1"}, None),  # S3 refuses a request that names this one.
        ({}, None),
    ],
)
def test_the_bucket_is_asked_for_in_the_user_s_region(
    regions_asked_for, tmp_path, monkeypatch, variables, location
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    configure(tmp_path / "programme").operations.migrate()
    assert regions_asked_for == [location]


def test_the_region_may_come_from_a_profile(regions_asked_for, tmp_path):
    (tmp_path / "aws-config").write_text("[default]\nregion = ca-central-1\n")
    configure(tmp_path / "programme").operations.migrate()
    assert regions_asked_for == ["ca-central-1"]
