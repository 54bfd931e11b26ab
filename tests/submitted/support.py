"""An agency's own models on simulated claims, each with the flags that it gives outside Fairgate."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairgate.ops.simulate import simulate_audits, simulate_with_probabilities
from fairgate.promotion.submission import SubmitOptions, bundle_submission, read_submission
from tests.workspaces import add, configure, workspace_of

THRESHOLD = 640
RULES = [
    {"flag": "overpayment", "when": {"job_contacts": {"at_most": 0}}},
    {"flag": "overpayment", "when": {"separation": {"is": ["Quit"]}, "job_contacts": {"at_most": 1}}},
    {"flag": "underpayment", "when": {"employers": {"above": 2}, "base_period_wage": {"at_most": 30000.5}}},
]
KEPT = [
    "vendor_score",
    "job_contacts",
    "separation",
    "employers",
    "base_period_wage",
    "contact_band",
    "state",
]


def claims(year, cases, seed=0):
    """Audits with a vendor's score, in whole points so that many cases tie at the threshold."""
    frame, probabilities = simulate_with_probabilities(year, cases, seed=seed)
    return frame.assign(
        vendor_score=(700 + 40 * np.log(probabilities[:, 1])).round(),
        contact_band=frame.job_contacts.fillna(9).clip(upper=3).astype(int),
    )


def without_features(root, **changes):
    """A programme that trains nothing, with one year of audits."""
    settings = {"features": None, "labels": None, "screen": None, "data": {"keep": KEPT}}
    programme = configure(root, **settings | changes)
    assert add(programme, claims(2022, 5000)).status == "accepted"
    return programme


def pipeline(outcome=lambda audits: audits.finding == "Overpayment", final=None):
    """Fitted on a whole export of 2021, of which it uses four columns. One category is whole numbers."""
    audits = simulate_audits(2021, 6000)
    audits["contact_band"] = audits.job_contacts.fillna(9).clip(upper=3).astype(int)
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["separation", "contact_band"]),
        (StandardScaler(), ["employers", "base_period_wage"]),
    )
    return make_pipeline(columns, final or LogisticRegression()).fit(audits, outcome(audits))


def flags_of_score(cases):
    return pd.Series(np.where(cases.vendor_score >= THRESHOLD, "overpayment", ""), cases.index)


def flags_of_rules(cases):
    overpaid = (cases.job_contacts <= 0) | ((cases.separation == "Quit") & (cases.job_contacts <= 1))
    underpaid = (cases.employers > 2) & (cases.base_period_wage <= 30000.5)
    return pd.Series(np.select([overpaid, underpaid], ["overpayment", "underpayment"], ""), cases.index)


def bundled(programme, **options):
    """The plan and the bundle of a submission, without a flow."""
    snapshot = workspace_of(programme).snapshot()
    return bundle_submission(snapshot, read_submission(snapshot, SubmitOptions(**options), None), None)
