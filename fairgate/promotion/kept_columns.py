"""The columns that ingest keeps for the baseline, and for versions signed under an earlier config."""

from fairgate.intake.header import Kind
from fairgate.intake.requests import audit_request, baseline_kinds, kept_kinds
from fairgate.promotion.version import could_serve
from fairgate.storage.snapshot import Snapshot


def columns_to_keep(snapshot: Snapshot) -> dict[str, Kind]:
    """Those that the config keeps or today's practice reads, and those that any version needs to serve."""
    columns = kept_kinds(snapshot.config) | baseline_kinds(snapshot.config)
    # The champion comes last, so that its way of reading a column wins.
    for version in reversed(could_serve(snapshot)):
        config = version.signed_config
        kinds = audit_request(config).kinds
        columns |= {name: kind for name, kind in kinds.items() if name not in config.data.id}
    return columns
