from fairgate.audits.stored import StoredAudits
from fairgate.intake.recipe import Recipe
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import workspace_of


def some_audits():
    """500 audits of 2020, whose cells take any value."""
    return simulate_audits(2020, 500).astype(object)


def training_cases(programme):
    """The audits of 2020 as a model would get them."""
    snapshot = workspace_of(programme).snapshot()
    return StoredAudits(snapshot).cases([2020], Recipe.of(snapshot.config, programme.root))
