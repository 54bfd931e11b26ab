"""A programme on the shared services, driven from the command line."""

from fairgate.core.errors import ExitCode
from fairgate.ops.simulate import simulate_audits
from tests.support import fairgate
from tests.workspaces import WHY, configure, save

PASSWORD = "correct horse battery"
SIGNED = ("--reason", WHY, "--as", "officer")


class CommandLine:
    """The `fairgate` command for one programme on the services."""

    def __init__(self, services, root, name, **changes):
        self.programme = configure(root / name, name=name, **changes)
        self.root = self.programme.root
        self.env = dict(services.env)

    def __call__(self, *arguments, **env):
        return fairgate(self.root, *arguments, "--json", env=self.env | env, stdin=PASSWORD)

    def add_reviewer(self):
        assert self("account", "add", "officer", "--role", "reviewer").code == ExitCode.DONE

    def audits(self, *years):
        return [save(self.programme, simulate_audits(year, 4000), f"{year}.csv") for year in years]

    def promote(self, **env):
        """Make version 1 the champion, and keep what `run` said as `decision`."""
        self.add_reviewer()
        made = self("run", *self.audits(2020, 2021, 2022), **env)
        assert made.code == ExitCode.NEEDS_REVIEW, made.err
        self.decision = made.json
        assert self("approve", 1, *SIGNED).json["champion"] == 1
        return self


def failed_parts(doctor):
    return [check["part"] for check in doctor.json["checks"] if not check["ok"]]
