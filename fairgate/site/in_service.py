"""The front page's panels on the champion: flags against capacity, hit rate and money found."""

from collections.abc import Iterator

from fairgate.api.record import ProgrammeRecord
from fairgate.api.values import Casework, Decision, Window, display_name
from fairgate.reports import plots
from fairgate.reports.answers import Answer, Tone
from fairgate.reports.hiding import MIN_COUNT, rate_to_show, rough_count

_CAPACITY = "Are its flags within capacity?"
_SENT = "How many flags went to staff?"
_HITS = "Are its flags right?"
_MONEY = "What money has it found?"


def answers_in_service(record: ProgrammeRecord, champion: Decision) -> list[Answer]:
    window = _latest_with_flags(record, champion.version)
    casework = next((each for each in record.casework() if each.version == champion.version), None)
    flags = _flags(window, champion) if window else _unmonitored(record, champion)
    return [
        flags,
        *_sent(record, champion),
        _hit_rate(casework),
        _money(casework),
        *_after_the_flag(casework),
    ]


def _latest_with_flags(record: ProgrammeRecord, version: int) -> Window | None:
    latest = record.latest_window(version)
    if latest is None or latest.flag_rates:
        return latest
    earlier = reversed(record.windows())
    return next((each for each in earlier if each.version == version and each.flag_rates), None)


def _flags(window: Window, champion: Decision) -> Answer:
    shares, over, near = [], [], False
    for name, rate in window.flag_rates.items():
        capacity, interval = champion.quality.classes[name].capacity, window.flag_rate_ranges.get(name)
        span = (interval.low, interval.high or 1) if interval else None
        if (span[0] if span else rate) > capacity:
            over.append(display_name(name))
        near |= rate > capacity
        shares.append(
            plots.Share(display_name(name), f"{rate:.1%}, room for {capacity:.1%}", rate, span, (0, capacity))
        )
    status = "About at capacity" if near else "Within capacity"
    if over:
        status = f"Over capacity for {' and '.join(over)}"
    tone: Tone = "review" if over else "pass"
    if not window.is_whole:
        # Capacity is a share of the whole caseload, and offices differ.
        tone, status = "undefined", "Waiting for other offices' files"
    source = f"period ({window.files} files" if window.files > 1 else f"file ({window.label}"
    return Answer(
        question=_CAPACITY,
        tone=tone,
        status=status,
        sentence=f"It flags {sum(window.flag_rates.values()):.1%} of cases, going by the latest monitored "
        f"{source}, {window.cases:,} cases). Not every flag is sent.",
        plot=plots.ranges_plot(shares, "The line is the range. The shaded part is the capacity."),
    )


def _sent(record: ProgrammeRecord, champion: Decision) -> Iterator[Answer]:
    """Say how many of the latest period's flags were sent, if there is any list."""
    lists, withdrawn = [], set()
    for each in record.entries():
        event = each.event
        if event.kind == "scores" and event.listed:
            lists.append((each.number, event))
        elif event.kind == "list_withdrawal":
            withdrawn.add(event.list)
    standing = {entry: run for number, (entry, run) in enumerate(lists, 1) if number not in withdrawn}
    replaced = {entry for run in standing.values() for entry in run.replaces}
    runs = [
        run for entry, run in standing.items() if entry not in replaced and run.version == champion.version
    ]
    if not runs:
        return
    period = max((run.period for run in runs if run.period), key=lambda period: period[-7:], default=None)
    runs = [run for run in runs if run.period == period] if period else runs[-1:]
    cases, flagged = sum(run.rows for run in runs), sum(run.flagged for run in runs)
    left_off = {
        "held back": sum(run.held_back for run in runs),
        "over the limit": sum(run.over_limit for run in runs),
        "checked already": sum(run.closed for run in runs),
    }
    sent = flagged - sum(left_off.values())
    counts = {
        "flagged": flagged,
        **{name: each for name, each in left_off.items() if each or name == "held back"},
    }
    source = f"the {len(runs)} lists of {period}" if len(runs) > 1 else f"the list from {runs[0].file}"
    parts = ", ".join(f"{count:,} were {name}" for name, count in counts.items())
    yield Answer(
        question=_SENT,
        tone="undefined",
        status=f"{sent:,} sent, {sent / cases:.1%} of cases",
        sentence=f"Of {cases:,} cases behind {source}, {parts} and {sent:,} were sent.",
        plot=plots.counts_plot(counts | {"sent": sent}, "A flag is held back if the person was sent lately."),
    )


def _unmonitored(record: ProgrammeRecord, champion: Decision) -> Answer:
    events = (entry.event for entry in reversed(record.entries()))
    runs = [each for each in events if each.kind == "scores" and each.version == champion.version]
    sentence = "It has scored no file yet."
    if run := max(runs, key=lambda each: each.listed, default=None):  # The latest list, not a trial.
        sentence = f"It flagged {run.flagged:,} of the {run.rows:,} cases in {run.file}."
    return Answer(
        question=_CAPACITY, tone="undefined", status="Not monitored yet", sentence=sentence, plot=None
    )


def _hit_rate(casework: Casework | None) -> Answer:
    """Show the hit rate, rounding and hiding small counts as the findings page does.

    It gets no verdict, because the report's figure that it would be compared with is an estimate too.
    """
    rated = [each for each in casework.totals if each.hit_rate is not None] if casework else []
    if casework is None or not rated:
        sentence = "No investigators' findings on its flags have come in."
        return Answer(_HITS, "undefined", "Not known yet", sentence, None)
    worked = sum(each.worked for each in casework.totals)
    sent = sum(each.sent for each in casework.totals)
    sentence = f"Flags sent: {rough_count(sent)}. Worked: {rough_count(worked)}. Counts are rounded to tens."
    if casework.basis is None:
        sentence += " These findings describe the work, and do not count as evidence."
    shares = []
    for each in rated:
        name = display_name(each.flag)
        if (rate := rate_to_show(each.hit_rate, each.answered)) is None:
            # Say which way, so that hiding a rate does not hide a model that is nearly always wrong.
            side = "right" if round(each.hits) < MIN_COUNT else "wrong"
            sentence += (
                f" Of {rough_count(each.answered)} flags for {name} with an outcome, fewer than {MIN_COUNT} "
                f"were {side}."
            )
            continue
        span = None if each.low is None or each.high is None else (each.low, each.high)
        said = "" if each.promised is None else f", report {each.promised:.0%}"
        shares.append(plots.Share(name, f"{rate:.0%}{said}", rate, span, None))
    if not shares:
        return Answer(_HITS, "undefined", "Too few to show", sentence, None)
    plot = plots.ranges_plot(shares, "The line is the range. The report's figure was an estimate too.")
    if len(shares) < len(rated):  # An overall rate would give the hidden one away.
        status = ", ".join(f"{each.value:.0%} for {each.label}" for each in shares)
        return Answer(_HITS, "undefined", status, sentence, plot)
    answered = sum(each.answered for each in casework.totals)
    among = "those worked" if answered == worked else "those with a response"
    right = sum(each.hits for each in rated)
    return Answer(_HITS, "undefined", f"{right / answered:.0%} of {among}", sentence, plot)


def _money(casework: Casework | None) -> Answer:
    sums = casework.money if casework else {}
    found = {label: round(amount) for label, amount in sums.items() if amount is not None}
    if not found:
        sentence = "This shows once investigators have reported the amounts in enough cases."
        return Answer(question=_MONEY, tone="undefined", status="Not known yet", sentence=sentence, plot=None)
    sentence = "This is what investigators found in the flags that they worked, not what was recovered."
    for label in sums.keys() - found.keys():
        sentence += f" The sum {label} is not shown, as too few cases have an amount."
    plot = plots.counts_plot(found, "Overpaid, and owed to claimants, in the findings' own unit.")
    return Answer(
        question=_MONEY,
        tone="undefined",
        status=", ".join(f"{amount:,} {label}" for label, amount in found.items()),
        sentence=sentence,
        plot=plot,
    )


def _after_the_flag(casework: Casework | None) -> list[Answer]:
    """Say whether groups are treated alike after the flag, once there are findings to show it."""
    if casework is None or not (casework.steps or casework.warnings):
        return []
    question = "Is what follows a flag even-handed?"
    if casework.warnings:
        first = casework.warnings[0]
        status = "Staff's choices open a gap" if first.kind == "staff_gap" else "Appeals overturn findings"
        return [Answer(question, "review", status, first.message, None)]
    gaps = (f"In flags for {display_name(each.flag)}: {gap}" for each in casework.steps for gap in each.gaps)
    sentence = next(gaps, "No gap between groups has been shown on the way to an investigation.")
    return [Answer(question, "undefined", "No alert on staff's choices or appeals", sentence, None)]
