"""Files of cases, and a way to score them without Prefect."""

from pathlib import Path

import pandas as pd

from fairgate.followup.investigators import take_findings
from fairgate.followup.outcomes import read_findings
from fairgate.ops.simulate import simulate_audits
from fairgate.scoring.run import score_file
from fairgate.storage.events import Actor, CasesScored
from tests.workspaces import save, state_of, workspace_of


def month_of_cases(period="2023-01-15", cases=300, seed=1):
    """The same ids for each period, as in a caseload whose people return."""
    frame = simulate_audits(2023, cases, seed=seed).drop(columns=["finding", "amount", "weight"])
    claimed = pd.Timestamp(period) - (pd.to_datetime(frame.key_week) - pd.to_datetime(frame.claim_date))
    return frame.assign(key_week=period, claim_date=claimed.dt.strftime("%Y-%m-%d"))


def beside(programme, name):
    return programme.root.with_name(f"{programme.root.name}-out") / name


def score(programme, cases, name="cases.csv", *, out="out.csv", worklist=None, control_list=None, **options):
    """The flow's own stage. Outputs are named within `beside`."""
    paths = [output and str(beside(programme, output)) for output in (out, worklist, control_list)]
    return score_file(
        workspace_of(programme),
        cases if isinstance(cases, str) else save(programme, cases, name),
        paths[0],
        worklist=paths[1],
        control_list=paths[2],
        actor=Actor.system_user(),
        **options,
    )


def send(programme, cases, name="cases.csv"):
    """Score to a worklist. Returns the result, and the list with its ids as text."""
    result = score(programme, cases, name, out=None, worklist="list.parquet", reasons=False)
    return result, pd.read_parquet(result.worklist)


def take(programme, rows, name="findings.csv"):
    """The stage of the findings flow that stores results, without Prefect or the pages."""
    workspace = workspace_of(programme)
    file = read_findings(rows if isinstance(rows, str) else save(programme, rows, name), workspace.config)
    return take_findings(workspace, file, Actor.system_user())


def notice_of(programme, case, **options):
    return Path(programme.notice(case, out=beside(programme, "notice.html"), **options)).read_text()


def risky(cases, chosen=slice(None)):
    """Give these rows values that every test model flags as an overpayment."""
    cases = cases.copy()
    cases.loc[chosen, ["job_contacts", "separation"]] = [0, "Quit"]
    return cases


def safe(cases, chosen=slice(None)):
    """Give these rows values that no test model flags as an overpayment."""
    cases = cases.copy()
    cases.loc[chosen, ["job_contacts", "separation"]] = [5, "Laid off"]
    return cases


def runs(programme):
    return [entry.event for entry in state_of(programme).entries if isinstance(entry.event, CasesScored)]


def stored_scores(programme):
    folders = (programme.root / "store" / folder for folder in ("scores", "flags"))
    return sorted(path for folder in folders for path in folder.glob("*"))
