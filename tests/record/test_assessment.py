import io
from itertools import pairwise

import docx
import pandas as pd
import pytest

from fairgate.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from tests.scoring.support import month_of_cases
from tests.support import command
from tests.workspaces import HOSTILE, add_each


def text_of(content):
    document = docx.Document(io.BytesIO(content))
    cells = (cell.text for table in document.tables for row in table.rows for cell in row.cells)
    return "\n".join([*(paragraph.text for paragraph in document.paragraphs), *cells])


@pytest.fixture(scope="module")
def programme(programme_at):
    return programme_at("succeeded")


@pytest.mark.parametrize(
    ("framework", "headings"),
    [
        ("eu", ["2(h) Cybersecurity", "9. Post-market monitoring", "(d) Specific risks of harm"]),
        ("us", ["(i) Pre-deployment testing", "G. Risk acceptance", "(vi) Remedies or appeals"]),
    ],
)
def test_it_fills_in_the_record_marks_the_rest_and_claims_nothing(programme, framework, headings):
    text, decision = text_of(programme.record.assessment(1, framework=framework)), programme.decision(1)
    (check,) = (c for c in decision.checks if (c.test, c.class_) == ("false_positive_rate", "overpayment"))
    expected = [
        *headings,
        decision.about.purpose,
        decision.provenance.model_hash,
        f"{check.value:.2f} ({check.low:.2f} to {check.high:.2f})",
        "approved it on",
        "Its standing today is “retired”",
        "Version 2 was tested on 2023: pass. It was promoted.",
        "[For the agency to write: ",
        "makes no claim of compliance",
        "The data is simulated",
    ]
    assert [each for each in expected if each not in text] == []


def test_the_command_writes_a_word_document_and_never_over_one(programme, tmp_path):
    out = tmp_path / "draft.docx"
    done = command(programme.root, "export", 2, "--assessment", "--framework", "us", "--out", out, "--json")
    assert done.json == {"assessment": str(out)}
    assert command(programme.root, "export", 2, "--assessment", "--out", out).code == 2
    assert "M-25-21" in text_of(out.read_bytes())


@pytest.mark.parametrize("framework", ["eu", "us"])
def test_it_explains_its_terms_and_each_table_has_a_caption_and_a_repeated_header(programme, framework):
    content = programme.record.assessment(2, framework=framework)
    assert all(f"\n{term}: the " in text_of(content) for term in ("Gate", "Review", "Champion"))
    blocks = list(docx.Document(io.BytesIO(content)).iter_inner_content())
    tables = [pair for pair in pairwise(blocks) if isinstance(pair[1], docx.table.Table)]
    assert len(tables) > 3
    for number, (caption, table) in enumerate(tables, start=1):
        assert (caption.style.name, caption.text.partition(".")[0]) == ("Caption", f"Table {number}")
        assert ["w:tblHeader" in row._tr.xml for row in table.rows[:2]] == [True, False]


@pytest.mark.slow
def test_months_are_counted_and_not_runs(promoted):
    cases = month_of_cases(cases=600)
    promoted.monitor(cases[:300])
    promoted.monitor(pd.concat([cases[300:], month_of_cases("2023-02-15", seed=2)]))
    promoted.monitor(month_of_cases("2023-02-20", seed=3))
    assert "monitored for this version: 2 (2023-01 to 2023-02)" in text_of(promoted.record.assessment(1))


@pytest.mark.parametrize("options", [["--assessment", "--out", "draft.zip"], ["--framework", "us"]])
def test_options_that_do_not_fit_are_refused(programme, options):
    assert command(programme.root, "export", 2, *options).code == 2


def test_an_unknown_framework_is_refused(programme):
    with pytest.raises(UsageError, match="eu, us"):
        programme.record.assessment(1, framework="uk")


@pytest.mark.slow
def test_small_counts_are_hidden_and_names_stay_text(programme_at):
    programme = programme_at("empty", groups={"race": {"column": "race", "reference": "White"}})
    years = [simulate_audits(year, 4000, proxy=True).replace({"Black": HOSTILE}) for year in (2021, 2022)]
    add_each(programme, *years)
    decision = programme.retrain()
    text = text_of(programme.record.assessment(1))
    (small,) = (each for each in decision.attributes[1].groups if each.group == "American Indian")
    assert small.classes["overpayment"].found < 10
    assert "American Indian against White\nhidden" in text
    assert f"{HOSTILE} against White" in text
    assert " & " not in text
    assert "Nobody has signed for it." in text
