"""Take a list back, and tell investigators which cases to drop."""

import pandas as pd

from fairgate.config.data import Data
from fairgate.core.errors import UsageError
from fairgate.intake.read import ID
from fairgate.scoring.flags import (
    ACTION,
    LIST,
    flag_states,
    load_flags,
    period_texts,
    run_of,
    was_worked,
    with_none,
)
from fairgate.scoring.output import LISTS, check_suffix, check_targets, publish_files
from fairgate.scoring.results import ListWithdrawal, WithdrawnFlag
from fairgate.scoring.worklist import withdrawn_by
from fairgate.scoring.worklist_table import mark_withdrawn
from fairgate.storage.events import Actor, ListWithdrawn
from fairgate.storage.workspace import Workspace


def withdraw_list(
    workspace: Workspace, number: int, *, reason: str, actor: Actor, out: str | None = None
) -> ListWithdrawal:
    """Withdraw a list's open flags, which ends their rests. Repeating it gives the same cases again."""
    if out:
        check_suffix("--out", out, LISTS)
        check_targets(workspace.snapshot(), {"--out": out})
    with workspace.transaction() as ledger:
        if number not in ledger.state.lists.values():
            raise UsageError(f"There is no list {number}. `fairgate status` shows the lists.")
        if number not in ledger.state.withdrawn_lists:
            ledger.append(ListWithdrawn(list=number, reason=reason), actor)
    snapshot = workspace.snapshot()
    states = flag_states(load_flags(snapshot)[0])
    withdrawn = withdrawn_by(states, snapshot.state.withdrawn_lists[number])
    if out:
        with publish_files({out: withdrawal_sheet(withdrawn, workspace.last_good_config.data)}):
            pass
    mark_withdrawn(workspace, {number, *withdrawn[LIST]})
    own = states[(states[LIST] == number) & (states[ACTION] == "sent")]
    entry = next(each for each in snapshot.state.runs if snapshot.state.lists.get(each.number) == number)
    return ListWithdrawal(
        list=number,
        version=run_of(entry).version,
        withdrawn=len(withdrawn),
        withdrawn_cases=withdrawn_flags(withdrawn),
        worked=int(was_worked(own).sum()),
        out=out,
    )


def withdrawn_flags(withdrawn: pd.DataFrame) -> tuple[WithdrawnFlag, ...]:
    """Convert rows of `flag_states` to the API's results."""
    cells = with_none(withdrawn[[ID, "flag", LIST, "row"]].assign(period=period_texts(withdrawn)))
    return tuple(
        WithdrawnFlag(case=case, period=period, flag=flag, list=number, row=row)
        for case, flag, number, row, period in cells.itertuples(index=False)
    )


def withdrawal_sheet(withdrawn: pd.DataFrame, data: Data) -> pd.DataFrame:
    """Lay out rows of `flag_states` for investigators. The parts of an id are joined by "|"."""
    case = {"|".join(data.id) or "case": withdrawn[ID], data.period: period_texts(withdrawn)}
    own = {"withdrawn_flag": withdrawn["flag"], "sent_on_list": withdrawn[LIST].astype(int)}
    return pd.DataFrame(own | case | {"row": withdrawn["row"]})
