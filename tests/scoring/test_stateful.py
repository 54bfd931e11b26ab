"""Seeded mixes of lists, trial runs, mended files, withdrawals, findings and purges, beside a simple model.

The model of the agency is plain Python, and shares no code with Fairgate. It is told only which cases the
champion flags, and how likely it thinks each.
"""

import random
from dataclasses import dataclass, field
from itertools import combinations

import pandas as pd
import pytest

from fairgate.audits.retention import purge
from fairgate.errors import DataError, UsageError
from fairgate.followup.sent_flags import VersionFlags
from fairgate.intake.read import ID
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.flags import CODE, DAY
from fairgate.scoring.withdrawal import withdraw_list
from fairgate.storage.events import FAIRGATE
from tests.scoring.support import month_of_cases, notice_of, risky, safe, score, take
from tests.workspaces import WHY, configure, workspace_of

REST = 50
DAYS = pd.to_datetime(["2023-01-01", "2023-01-15", "2023-02-15", "2023-04-01"])
IDS = range(1, 13)
"""The same ids return on every day. Two ids share each household."""
ADVERSE = "overpayment"
WORDS = {
    "withdrawn": "was taken off it",
    "held back": "left off the list",
    "unlisted": "was not put on a list",
}


def household(case):
    return (case[0] + 1) // 2


@dataclass
class Agency:
    """A case is an id and a day."""

    open: dict = field(default_factory=dict)
    """The class of each case that is with investigators, and the lists that have it."""
    investigated: dict = field(default_factory=dict)
    """The class of each case that was sent and then worked."""
    withdrawn: dict = field(default_factory=dict)
    held_back: set = field(default_factory=set)
    flagged: set = field(default_factory=set)
    results: dict = field(default_factory=dict)
    erased: set = field(default_factory=set)

    def resting(self):
        sent = {case: kind for case, (kind, _) in self.open.items()} | self.investigated
        return [case for case, kind in sent.items() if kind == ADVERSE]

    def send(self, scored, flags, number):
        """Return the cases that are due, and those that are withdrawn. `flags` has classes and chances."""
        gone = {case for case in scored & set(self.open) if flags.get(case, [None])[0] != self.open[case][0]}
        self.withdrawn |= {case: self.open.pop(case)[0] for case in gone}
        due = set()
        for case in sorted(flags, key=lambda case: (case[1], -flags[case][1], str(case[0]))):
            kind = flags[case][0]
            near = (each for each in self.resting() if abs((each[1] - case[1]).days) < REST)
            if case in self.results:
                continue
            if case not in self.open and kind == ADVERSE and household(case) in map(household, near):
                self.held_back.add(case)
                continue
            self.open.setdefault(case, (kind, set()))[1].add(number)
            due.add(case)
        return due, gone

    def withdraw(self, number):
        gone = {case for case, (_, lists) in self.open.items() if lists == {number}}
        self.withdrawn |= {case: self.open.pop(case)[0] for case in gone}
        for _, lists in self.open.values():
            lists.discard(number)
        return gone

    def work(self, case, outcome):
        if case in self.open:
            self.investigated[case] = self.open.pop(case)[0]
        elif case in self.withdrawn and case not in self.results:
            self.investigated[case] = self.withdrawn[case]
        self.results[case] = outcome

    def erase(self, person):
        self.erased.add(person)
        for known in (self.open, self.investigated, self.withdrawn, self.results):
            for case in [case for case in known if household(case) == person]:
                del known[case]
        self.flagged = {case for case in self.flagged if household(case) != person}

    def notice(self, case):
        """Return which of WORDS a case's notice must have. None is for a flag that stands."""
        if case in self.open or case in self.results:
            return None
        return (
            "withdrawn" if case in self.withdrawn else "held back" if case in self.held_back else "unlisted"
        )


class Year:
    """Takes each step in a real programme and in the model, and compares the two."""

    def __init__(self, programme, seed):
        self.programme = configure(programme, data={"person": "household"}, worklist={"rest_days": REST})
        self.chance = random.Random(seed)
        self.agency = Agency()
        self.files = []
        self.lists = set()
        self.with_investigators = {}
        """Adverse flags, as Fairgate's own outputs have given and withdrawn them."""
        self.seen = set()

    def new_file(self):
        """One day or several. A day that was scored before gets other flags, as in a mended file."""
        days = self.chance.sample(list(DAYS), self.chance.choice([1, 1, 2]))
        parts = []
        for day in days:
            cases = month_of_cases(f"{day:%Y-%m-%d}", len(IDS)).assign(case_id=IDS)
            cases["household"] = [household((number, day)) for number in IDS]
            parts.append(risky(safe(cases), self.chance.sample(range(len(IDS)), 3)))
        cases = pd.concat(parts).sample(frac=self.chance.choice([1, 0.75]), random_state=len(self.files))
        width = self.chance.choice([1, 4])
        self.files.append(
            cases.assign(
                **{
                    name: cases[name].astype(str).str.zfill(width)
                    for name in cases.filter(["case_id", "household"])
                }
            )
        )
        return self.files[-1]

    def score(self, listed):
        again = self.files and self.chance.random() < 0.3
        cases = self.chance.choice(self.files) if again else self.new_file()
        worklist = "list.parquet" if listed else None
        result = score(self.programme, cases, out="out.parquet", worklist=worklist, reasons=False)
        scores = pd.read_parquet(result.out).assign(case=cases_in(cases)).query("problem.isna()")
        assert not self.agency.erased & set(map(household, scores.case))
        flagged = scores.dropna(subset="flag").to_dict("records")
        flags = {row["case"]: (row["flag"], row[f"p_{row['flag']}"]) for row in flagged}
        self.agency.flagged |= set(flags)
        if not listed:
            return
        due, gone = self.agency.send(set(scores.case), flags, result.list)
        rows = pd.read_parquet(result.worklist)
        assert set(cases_in(rows)) == due, "every flag that is due is sent, and no other"
        if result.list not in self.lists:
            self.take_back(result.withdrawn_cases, gone)
        self.lists.add(result.list)
        self.with_investigators |= dict.fromkeys(cases_in(rows[rows.flag == ADVERSE]))
        self.seen |= {name for name in ("held_back", "closed", "already_sent") if getattr(result, name)}

    def take_back(self, withdrawn, expected):
        cases = {(int(each.case), pd.Timestamp(each.period)) for each in withdrawn}
        assert cases == expected, "the withdrawn cases are named"
        for case in cases:
            self.with_investigators.pop(case, None)
            self.seen.add("withdrawn")

    def withdraw(self):
        standing = sorted(self.lists - set(workspace_of(self.programme).state().withdrawn_lists))
        if standing:
            number = self.chance.choice(standing)
            done = withdraw_list(workspace_of(self.programme), number, reason=WHY, actor=FAIRGATE)
            self.take_back(done.withdrawn_cases, self.agency.withdraw(number))

    def give_findings(self):
        """For a few flags, and for a few cases that may never have been flagged."""
        flagged = sorted(self.agency.flagged)
        chosen = {*self.chance.sample(flagged, min(2, len(flagged)))}
        chosen |= {(self.chance.choice(IDS), self.chance.choice(list(DAYS))) for _ in range(3)}
        outcomes = {case: self.chance.choice(["No error", "Overpayment"]) for case in sorted(chosen)}
        rows = [
            (f"{number:0{self.chance.choice([1, 4])}d}", day, outcome)
            for (number, day), outcome in outcomes.items()
        ]
        rows = pd.DataFrame(rows, columns=["case_id", "key_week", "finding"]).assign(
            note=self.chance.random()
        )
        if not flagged:
            with pytest.raises(DataError):
                take(self.programme, rows)
            return
        assert take(self.programme, rows).received.matched == len(chosen & self.agency.flagged)
        for case in chosen & self.agency.flagged:
            self.agency.work(case, outcomes[case])

    def purge(self):
        if len(self.agency.erased) < 2:
            person = household((self.chance.choice(IDS), None))
            purge(workspace_of(self.programme), people=[f"{person:04d}"], reason=WHY, actor=FAIRGATE)
            self.agency.erase(person)
            self.with_investigators = {
                case: None for case in self.with_investigators if household(case) != person
            }

    def check(self):
        for one, other in combinations(self.with_investigators, 2):
            is_close = abs((one[1] - other[1]).days) < REST
            assert not (is_close and household(one) == household(other)), "nobody is sent twice within a rest"

        rows = VersionFlags(ModelVersion(workspace_of(self.programme).snapshot(), 1)).sent.dropna(subset=CODE)
        found = dict(zip(zip(rows[ID].astype(int), rows[DAY], strict=True), rows[CODE], strict=True))
        assert found == self.agency.results, "each finding lies on its own flag"

        flagged = sorted(self.agency.flagged)
        for case in [*self.chance.sample(flagged, min(2, len(flagged))), (self.chance.choice(IDS), DAYS[0])]:
            self.check_notice(case)

    def check_notice(self, case):
        ask = {"case": str(case[0]), "period": f"{case[1]:%Y-%m-%d}"}
        if case not in self.agency.flagged:
            with pytest.raises(UsageError):
                notice_of(self.programme, **ask)
            return
        page = notice_of(self.programme, **ask)
        said = [name for name, words in WORDS.items() if words in page]
        assert said == list(filter(None, [self.agency.notice(case)])), "each notice agrees with the lists"
        assert case not in self.agency.open or "not picked" not in page


def cases_in(rows):
    return list(zip(rows.case_id.astype(int), pd.to_datetime(rows.key_week), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_steps_agrees_with_a_simple_model(promoted, seed):
    year = Year(promoted, seed)
    steps = [lambda: year.score(True)] * 9 + [lambda: year.score(False)] * 3
    steps += [year.withdraw] * 2 + [year.give_findings] * 4 + [year.purge]
    for step in year.chance.choices(steps, k=24):
        step()
        year.check()
    assert year.seen == {"held_back", "closed", "already_sent", "withdrawn"}
    assert promoted.verify().ok
