"""The columns to keep beyond the config's own: for today's practice, and for models with other inputs."""

from fairgate.config.codes import column_key
from fairgate.intake.columns import Kind, audit_request, baseline_kinds, feature_kinds
from fairgate.promotion.version import could_serve
from fairgate.storage.snapshot import Snapshot


def columns_to_keep(snapshot: Snapshot) -> dict[str, Kind]:
    """Return the columns of `data.keep`, places, today's practice, and each version that could serve."""
    columns = baseline_kinds(snapshot.config)
    # The champion comes last, so that its way of reading a column wins.
    for version in reversed(could_serve(snapshot)):
        config = version.signed_config
        kinds = feature_kinds(version.features) | dict(audit_request(config).kinds)
        columns |= {name: kind for name, kind in kinds.items() if name not in config.data.id}
    config = snapshot.config
    named = {column_key(name) for name in (*columns, *audit_request(config).names, *config.person)}
    return columns | {
        name: "code"
        for name in (*config.data.kept, *config.places(config.features))
        if column_key(name) not in named
    }
