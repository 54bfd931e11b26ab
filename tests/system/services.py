"""Real services on loopback, started with the commands that deploy/compose.yaml uses."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import s3fs
import yaml

from tests.support import ROOT, answers, free_port, prefect_api, wait_until

COMPOSE = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
SERVERS = Path(os.environ.get("SERVICES", ROOT / ".services"), "bin")
NODE_MODULES = SERVERS.parent / "npm/node_modules"
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(SERVERS), os.environ["PATH"]])
_QUICKEST_STOP = {"postgres": signal.SIGINT, "seaweedfs": signal.SIGKILL}


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def moved(command, places):
    """A container's command, with this machine's addresses and folders in place of its own."""
    pattern = "|".join(map(re.escape, places))
    return [re.sub(pattern, lambda found: str(places[found[0]]), part) for part in command]


class Services:
    def __init__(self):
        # PostgreSQL refuses to run as root, and nobody else may enter pytest's own folders.
        self.folder = Path(tempfile.mkdtemp(prefix="services-"))
        self.folder.chmod(0o755)
        self.user = "nobody" if os.geteuid() == 0 else None
        self.processes = {}
        self.commands = {}
        self.ports = {name: free_port() for name in ("postgres", "s3", "prefect", "mlflow", "dask")}
        lines = subprocess.check_output(["sh", ROOT / "deploy/secrets.sh"], text=True).split()
        self.secrets = secrets = dict(line.split("=") for line in lines)
        self.env = {
            "PATH": PATH,
            "FAIRGATE_DATABASE_URL": self.database_url("fairgate", "RECORDS_PASSWORD"),
            "FAIRGATE_FILES_URL": "s3://fairgate/files",
            "FAIRGATE_MLFLOW_URL": self.url("mlflow"),
            "AWS_ENDPOINT_URL": self.url("s3"),
            "AWS_ACCESS_KEY_ID": secrets["S3_ACCESS_KEY"],
            "AWS_SECRET_ACCESS_KEY": secrets["S3_SECRET_KEY"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_TRACKING_PASSWORD": secrets["MLFLOW_PASSWORD"],
            "PREFECT_API_URL": f"{self.url('prefect')}/api",
            "PREFECT_API_AUTH_STRING": f"admin:{secrets['PREFECT_PASSWORD']}",
            "PREFECT_HOME": str(self.folder / "prefect-home"),
        }

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def database_url(self, role, password, driver="psycopg"):
        return (
            f"postgresql+{driver}://{role}:{self.secrets[password]}@127.0.0.1:{self.ports['postgres']}/{role}"
        )

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def bucket(self):
        return s3fs.S3FileSystem(
            key=self.secrets["S3_ACCESS_KEY"],
            secret=self.secrets["S3_SECRET_KEY"],
            endpoint_url=self.url("s3"),
            use_listings_cache=False,
        )

    def prefect_api(self):
        return prefect_api(self.env["PREFECT_API_URL"], ("admin", self.secrets["PREFECT_PASSWORD"]))

    def store_secret(self, name, value):
        """Keep a value in a Secret block of Prefect's."""
        with self.prefect_api() as api:
            kind = api.get("/block_types/slug/secret").json()["id"]
            query = {"block_schemas": {"block_type_id": {"any_": [kind]}}}
            schema = api.post("/block_schemas/filter", json=query).json()[0]["id"]
            block = {"name": name, "data": {"value": value}, "block_type_id": kind, "block_schema_id": schema}
            api.post("/block_documents/", json=block)

    def champion_in_mlflow(self, name):
        """The version that this model's alias names, if it has one."""
        reply = httpx.get(
            f"{self.url('mlflow')}/api/2.0/mlflow/registered-models/get",
            params={"name": name},
            auth=("admin", self.secrets["MLFLOW_PASSWORD"]),
            timeout=60,
        )
        aliases = reply.json()["registered_model"].get("aliases", [])
        return {each["alias"]: each["version"] for each in aliases}.get("champion")

    def start(self, name, command=None, env=None, **options):
        """Without a command, start it again as before."""
        command, env, options = self.commands.setdefault(name, (command, env, options))
        env = os.environ | {"PATH": PATH} | (env or {})
        # The tests quiet Prefect's console, but a service's console is its log, which they search.
        env.pop("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", None)
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [str(part) for part in command],
                env=env,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )

    def stop(self, name, how=signal.SIGTERM):
        process = self.processes.pop(name)
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, how)
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def postgres_tool(self, *command, **options):
        login = {"PGHOST": "127.0.0.1", "PGPORT": str(self.ports["postgres"]), "PGUSER": "postgres"}
        env = (
            os.environ
            | login
            | self.secrets
            | {"PATH": PATH, "PGPASSWORD": self.secrets["POSTGRES_PASSWORD"]}
        )
        return subprocess.run(command, env=env, capture_output=True, **{"check": True} | options)

    def wait_for_postgres(self):
        wait_until(lambda: self.postgres_tool("pg_isready", check=False).returncode == 0)

    def start_all(self):
        self.start_postgres()
        self.start_s3()
        database = self.database_url("prefect", "PREFECT_DB_PASSWORD", "asyncpg")
        self.start_prefect(PREFECT_SERVER_DATABASE_CONNECTION_URL=database)
        self.start_mlflow()
        for name, path in {"s3": "healthz", "prefect": "api/health", "mlflow": "health"}.items():
            self.wait_for(name, path)

    def start_postgres(self):
        data, password = self.folder / "postgres", self.folder / "password"
        data.mkdir()
        if self.user:
            shutil.chown(data, self.user)
        password.write_text(self.secrets["POSTGRES_PASSWORD"])
        self.postgres_tool(
            "initdb",
            data,
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "-A",
            "scram-sha-256",
            "--pwfile",
            password,
            user=self.user,
            cwd=data,
        )
        self.start(
            "postgres",
            ["postgres", "-D", data, "-h", "127.0.0.1", "-p", self.ports["postgres"], "-k", ""],
            user=self.user,
        )
        self.wait_for_postgres()
        self.postgres_tool("sh", ROOT / "deploy/databases.sh")

    def start_s3(self):
        """SeaweedFS, and the forwarder that is the one way to it."""
        (self.folder / "s3").mkdir()
        ports = [
            f"-{part}.port{kind}={free_port()}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        here = {
            "/data": self.folder / "s3",
            "/var/tmp": self.folder,
            "TCP-LISTEN:8333": f"TCP-LISTEN:{self.ports['s3']},bind=127.0.0.1",
        }
        self.start("seaweedfs", ["weed", *moved(COMPOSE["seaweedfs"]["command"], here), *ports], self.env)
        self.start("s3", ["socat", *moved(COMPOSE["s3"]["command"], here)])

    def start_prefect(self, **env):
        """Without a database in `env`, it uses SQLite."""
        here = {"0.0.0.0": "127.0.0.1", "4200": self.ports["prefect"], "/data": self.folder / "prefect"}
        service = COMPOSE["prefect"]
        leases = {name: value for name, value in service["environment"].items() if "LEASE" in name}
        own = {
            "PREFECT_SERVER_API_AUTH_STRING": self.env["PREFECT_API_AUTH_STRING"],
            "PREFECT_HOME": str(here["/data"]),
            "PREFECT_API_URL": self.env["PREFECT_API_URL"],
        }
        command = moved([*service.get("entrypoint", []), *service["command"]], here | {"$$": "$"})
        self.start("prefect", command, leases | own | env)

    def start_mlflow(self):
        here = {"0.0.0.0": "127.0.0.1", "5000": self.ports["mlflow"], "/data": self.folder}
        env = {
            "MLFLOW_BACKEND_STORE_URI": self.database_url("mlflow", "MLFLOW_DB_PASSWORD"),
            "MLFLOW_AUTH_ADMIN_PASSWORD": self.secrets["MLFLOW_PASSWORD"],
            "MLFLOW_FLASK_SERVER_SECRET_KEY": self.secrets["MLFLOW_SECRET_KEY"],
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        command = [*COMPOSE["mlflow"]["entrypoint"], *COMPOSE["mlflow"]["command"]]
        self.start("mlflow", moved(command, here | {"$$": "$"}), env)

    def wait_for(self, name, path):
        def ready():
            assert self.processes[name].poll() is None, self.log(name)[-3000:]
            return answers(f"{self.url(name)}/{path}")

        wait_until(ready, 300)

    def close(self):
        for name in reversed(list(self.processes)):
            self.stop(name, _QUICKEST_STOP.get(name, signal.SIGTERM))
        shutil.rmtree(self.folder)
