"""What needs no workspace: start one, audit someone else's model, check an evidence pack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairgate.config import CONFIG_FILE, parse_config
from fairgate.core.errors import UsageError
from fairgate.core.records import digest
from fairgate.gate.audit_results import ProcessAssessment
from fairgate.gate.results import Assessment
from fairgate.intake.sources import file_name, list_sources, sha256_of
from fairgate.storage.files import write_whole
from fairgate.storage.inputs import inputs

if TYPE_CHECKING:
    from fairgate.api.programme import Programme
    from fairgate.record.verify import Verification


@dataclass(frozen=True)
class Drafted:
    config: Path
    advice: str | None = None


@dataclass(frozen=True, repr=False)
class AuditReport:
    name: str
    assessment: Assessment | ProcessAssessment
    report: Path


def init_from_preset(root: Path, preset: str) -> Drafted:
    """Start a workspace from a preset's config and expectations."""
    from fairgate.ops.presets import preset_files

    _write_new_files(root, preset_files(preset))
    return Drafted(root / CONFIG_FILE)


def init_from_files(
    root: Path, files: Sequence[str], *, reading: Mapping[str, str | None], columns: Mapping[str, str]
) -> Drafted:
    """Draft a config from audit files. `columns` names those whose role should not be guessed."""
    from fairgate.config.data import Reading
    from fairgate.ops.draft import draft_config

    _refuse_to_overwrite(root, [CONFIG_FILE])
    settings = parse_config(dict(reading), Reading, source="An option")
    draft = draft_config(root.name, list_sources(files), settings, dict(columns))
    _write_new_files(root, draft.files)
    return Drafted(root / CONFIG_FILE, draft.advice)


def init_demo(root: Path) -> "Programme":
    """Start a workspace for simulated audits and households, whose signatures are marked as nobody's."""
    from fairgate.api.programme import Programme
    from fairgate.ops.presets import demo_files
    from fairgate.storage.events import Actor

    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise UsageError(f"{root} is not empty. Give the demo a new folder.")
    _write_new_files(root, demo_files())
    return Programme(root, actor=Actor(name="demo", identified_by="demo"))


def config_schema(*, audit: bool = False) -> dict[str, Any]:
    """The JSON Schema of a workspace's config, or of the config for `audit`."""
    from fairgate.config.schema import json_schema

    return json_schema(audit=audit)


def write_audit_report(
    file: str,
    config: Path,
    folder: Path,
    *,
    public: bool,
    scores: str | None = None,
    flags: Mapping[str, object] | None = None,
) -> AuditReport:
    """Test an outside model or a process, and write its report, with JSON and a spreadsheet beside it."""
    from fairgate.evaluation.outside import AuditSettings, assess_outside
    from fairgate.evaluation.outside.settings import queries_in
    from fairgate.reports.pages import audit_report, process_report
    from fairgate.reports.public import public_assessment
    from fairgate.reports.stages import public_process
    from fairgate.reports.workbook import checks_workbook

    with inputs(lambda: queries_in(config)) as given:
        sources = [given.one(each) for each in (file, scores) if each]
        settings = AuditSettings.load(config, file=file_name(sources[0]), flags=flags or {})
        assessment = assess_outside(sources[0], settings, scores=sources[1] if scores else None)
        subject = ", with ".join(f"{file_name(each)}, SHA-256 {sha256_of(each)[:16]}" for each in sources)
    config_used = settings.config if isinstance(settings, AuditSettings) else settings
    shown: Assessment | ProcessAssessment
    if isinstance(assessment, ProcessAssessment):
        shown = public_process(assessment) if public else assessment
        page = process_report(shown, config_used.name, config_used.about, subject=subject, public=public)
    else:
        assert isinstance(settings, AuditSettings)
        shown = public_assessment(assessment) if public else assessment
        page = audit_report(assessment, settings.config, subject=subject, public=public)
    path = folder.resolve() / f"audit-{digest(page)[:12]}.html"
    write_whole(path, page.encode())
    write_whole(path.with_suffix(".json"), shown.model_dump_json(indent=1).encode())
    write_whole(path.with_suffix(".xlsx"), checks_workbook(shown))
    return AuditReport(config_used.name, assessment, path)


def verify_pack(path: Path) -> "Verification":
    """Check an evidence pack's hashes, and recompute its verdict."""
    from fairgate.record import export

    return export.verify_pack(path)


def save(programme: "Programme", path: Path, content: bytes) -> Path:
    """Write a copy of a report whole, and for its owner's eyes only. Returns its absolute path.

    It may replace an earlier copy, but not the config, a stored file, or a file of audits or cases.
    """
    from fairgate.scoring.targets import check_targets
    from fairgate.storage.workspace import Workspace

    check_targets(Workspace(programme.root).snapshot(), {"--out": str(path)})
    write_whole(path.resolve(), content)
    return path.resolve()


def _refuse_to_overwrite(root: Path, names: Sequence[str]) -> None:
    if existing := [name for name in names if (root / name).exists()]:
        raise UsageError(
            f"{root / existing[0]} exists already. Move it away, or choose another folder with -C."
        )


def _write_new_files(root: Path, contents: Mapping[str, str]) -> None:
    _refuse_to_overwrite(root, list(contents))
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
