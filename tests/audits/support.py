import pandas as pd

from fairgate.audits.batch import Batch
from fairgate.audits.ingest import store_batch
from fairgate.audits.stored import StoredAudits
from fairgate.intake.recipe import Recipe
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.events import Actor
from tests.workspaces import save, workspace_of


def some_audits():
    """500 audits of 2020, whose cells take any value."""
    return simulate_audits(2020, 500).astype(object)


def training_cases(programme):
    """The audits of 2020 as a model would get them."""
    snapshot = workspace_of(programme).snapshot()
    return StoredAudits(snapshot).cases([2020], Recipe.of(snapshot.config, programme.root))


def store(programme, audits, name="audits.csv", *, replace=False):
    """Ingest a frame or a file without a flow, which is quicker."""
    source = save(programme, audits, name) if isinstance(audits, pd.DataFrame) else str(audits)
    batch = Batch(workspace_of(programme).snapshot(), source, replace=replace, kept={})
    batch.read()
    batch.validate()
    return store_batch(batch, Actor.system_user())
