"""What the Prefect server holds on a flow run, through the API that its UI reads."""

import httpx

from tests.support import wait_until

_client = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


class FlowRun:
    """The server takes task runs and logs in the background, so wait for the last one that a test needs."""

    def __init__(self, server, run_id):
        self.server = server
        self.id = str(run_id)

    @classmethod
    def tagged(cls, server, tag):
        (run,) = _post(f"{server}/flow_runs/filter", flow_runs={"tags": {"all_": [tag]}})
        return cls(server, run["id"])

    def facts(self):
        return self._get("")

    def flow_name(self):
        return _client.get(f"{self.server}/flows/{self.facts()['flow_id']}").json()["name"]

    def task_runs(self):
        own = {"flow_run_id": {"any_": [self.id]}}
        return _post(f"{self.server}/task_runs/filter", task_runs=own, sort="EXPECTED_START_TIME_ASC")

    def subflows(self):
        own = {"parent_flow_run_id": {"any_": [self.id]}}
        runs = _post(f"{self.server}/flow_runs/filter", flow_runs=own, sort="START_TIME_ASC")
        return [FlowRun(self.server, run["id"]) for run in runs]

    def edges(self):
        """The arrows in the run's graph, as pairs of task runs' names."""
        names = {task["id"]: task["name"] for task in self.task_runs()}
        nodes = self._get("/graph-v2")["nodes"]
        return {(names[parent["id"]], names[key]) for key, node in nodes for parent in node["parents"]}

    def log(self):
        return [entry["message"] for entry in self._log_entries()]

    def _log_entries(self):
        return _post(f"{self.server}/logs/filter", logs={"flow_run_id": {"any_": [self.id]}})

    def artifacts(self):
        found = _post(f"{self.server}/artifacts/filter", artifacts={"flow_run_id": {"any_": [self.id]}})
        return {artifact["key"]: artifact for artifact in found}

    def events(self):
        """Those of the run and of its tasks."""
        own = {"any_resource": {"id": [f"prefect.flow-run.{self.id}"]}}
        page = _post(f"{self.server}/events/filter", filter=own)
        events = page["events"]
        while page["next_page"]:
            page = _client.get(page["next_page"]).json()
            events += page["events"]
        return events

    def wait_until_recorded(self):
        """Wait for a run that ends with `publish`."""

        def recorded():
            done = [task["name"] for task in self.task_runs() if task["state_type"] == "COMPLETED"]
            own_lines = [entry["message"] for entry in self._log_entries() if not entry["task_run_id"]]
            logged = any(line.startswith("Finished in state") for line in own_lines)
            announced = "prefect.flow-run.Completed" in {event["event"] for event in self.events()}
            return "publish" in done and logged and announced

        wait_until(recorded)
        return self

    def everything(self):
        return str([self.facts(), self.task_runs(), self.log(), self.artifacts(), self.events()])

    def _get(self, part):
        return _client.get(f"{self.server}/flow_runs/{self.id}{part}").raise_for_status().json()


def events_of(server, programme_name, event):
    query = {"event": {"name": [event]}, "resource": {"id": [f"fairgate.{programme_name}"]}}
    return _post(f"{server}/events/filter", filter=query)["events"]


def _post(url, **body):
    return _client.post(url, json=body).raise_for_status().json()
