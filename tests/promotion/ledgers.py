"""Made-up ledgers, for testing the rules of service with no store and no training."""

from datetime import UTC, date, datetime

from fairgate.storage import events
from fairgate.storage.events import FindingsStored, Judgement, Reassessment
from fairgate.storage.files import StoredFile
from fairgate.storage.old_formats import apply_entry
from fairgate.storage.state import State

DAY = date(2024, 1, 31)
PERSON = events.Actor(name="officer", identified_by="account")


def file(name):
    return StoredFile(key=name, sha256=name)


class Ledger:
    """Each method appends one event, on DAY."""

    def __init__(self, format=events.FORMAT):
        self.state = State()
        self.format = format
        self.policy("first")

    def append(self, event, actor=PERSON):
        number = len(self.state.entries) + 1
        at = datetime(DAY.year, DAY.month, DAY.day, tzinfo=UTC)
        entry = events.Entry(format=self.format, number=number, previous="", at=at, actor=actor, event=event)
        apply_entry(self.state, entry, str(number))
        return number

    def policy(self, name):
        self.append(events.PolicyRecorded(policy=file(name)))

    def decide(self, verdict="review", *, test_year=2022, caseload=None, same_trees=(), **facts):
        """Returns the version."""
        version = len(self.state.decisions) + 1
        recorded = {"same_trees": same_trees, "caseload_cases": caseload} if self.format > 1 else {}
        defaults = {
            "promoted": False,
            "inputs_hash": f"inputs {version}",
            "data_hash": "audits",
            "months": 18,
            "waiver_ends": None,
            **dict.fromkeys(["config", "model", "evidence", "facts", "report"], file("any")),
        }
        decision = events.DecisionMade(
            version=version,
            name="made-up",
            verdict=verdict,
            test_year=test_year,
            train_years=(test_year - 1,),
            champion=self.state.champion,
            references={},
            batches=(),
            caseload=file(f"caseload {version}") if caseload else None,
            policy=self.state.policy,
            **recorded,
            **defaults | facts,
        )
        self.append(decision)
        return version

    def sign(self, version, *, approved=True):
        self.append(
            events.VersionSigned(version=version, approved=approved, reason="", report_hash="", model_hash="")
        )
        return version

    def promote(self, **facts):
        return self.sign(self.decide(**facts))

    def store(self, year):
        """Returns the batch's number."""
        number = len(self.state.batches) + 1
        texts = dict.fromkeys(["file", "file_hash", "settings_hash", "keys_hash", "content_hash"], "")
        batch = events.BatchStored(
            batch=number,
            source=None,
            rows=1,
            quarantined=0,
            years={year: 1},
            replace=False,
            stored=file(f"rows {number}"),
            quarantine=None,
            suite=file("any"),
            report=file("any"),
            **texts,
        )
        self.append(batch)
        return number

    def withdraw(self, batch):
        self.append(events.BatchWithdrawn(batch=batch, reason=""))

    def purge(self, batch):
        replaced = {f"rows {batch}": None}
        self.append(
            events.RowsPurged(
                reason="", before=None, ids_asked=1, erased=1, kept_under_hold=0, replaced=replaced
            )
        )

    def reassess(self, version, source, *judgements, entries_seen=None, **facts):
        """Returns the entry's number."""
        event = Reassessment(
            version=version,
            source=source,
            entries_seen=entries_seen or len(self.state.entries),
            judgements=judgements,
            **{"failed": any(each.failures for each in judgements)} | facts,
        )
        return self.append(event, events.FAIRGATE)

    def retest(self, version, **facts):
        self.reassess(version, "later_audits", **facts)

    def fail(self, version, source="later_audits", *, years=(), **facts):
        """Returns the entry's number."""
        return self.reassess(version, source, failure(**facts), years=years)

    def give_findings(self, *, sample=None, corrected=0):
        """Returns the file's number."""
        number = len(self.state.findings) + 1
        counts = {"new": 1, "corrected": corrected, "unmatched": 0}
        self.append(
            FindingsStored(
                findings=number, sample=sample, file="", file_hash="", stored=file("any"), **counts
            )
        )
        return number

    def suspend(self, actor=PERSON):
        """Returns the suspension's number."""
        return self.append(events.ScoringSuspended(version=self.state.champion, reason=""), actor)

    def resume(self, *lifts):
        self.append(events.ScoringResumed(version=self.state.champion, reason="", lifts=lifts))

    def roll_back(self):
        *_, restored, champion = self.state.lineage
        self.append(events.ChampionRolledBack(version=champion, restored=restored, reason=""))


def failure(*, tests=("women",), files=("2023.csv",), checks=("A sentence.",)):
    return judgement("fail", failures=checks, failed_checks=tests, files=files, new_failure=True)


def judgement(verdict, **facts):
    return Judgement(verdict=verdict, evidence=file("counts"), policy=file("policy"), **facts)
