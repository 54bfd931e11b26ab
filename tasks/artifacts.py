"""Artifacts for Prefect's UI, keyed by programme so that each programme has a history of its own."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact

from fairgate.core.records import digest
from fairgate.storage.files import StoredFile
from fairgate.storage.workspace import Workspace


def show_text(workspace: Workspace, topic: str, lines: Iterable[str]) -> None:
    # Indented, so that Markdown shows users' names as they are.
    text = "\n".join(f"    {part}" for line in lines for part in line.splitlines())
    create_markdown_artifact(text, key=_key(workspace, topic), _sync=True)  # type: ignore[call-arg]


def show_table(workspace: Workspace, topic: str, rows: Iterable[Mapping[str, object]]) -> None:
    if table := [dict(row) for row in rows]:
        create_table_artifact(table, key=_key(workspace, topic), _sync=True)  # type: ignore[call-arg]


def show_report(workspace: Workspace, topic: str, report: StoredFile, site_path: str | None = None) -> None:
    """Link to a report: at `site_path` on the review site if that has an address, or else in the store."""
    site, place = workspace.settings.site_url, workspace.files.locate(report)
    if site and site_path:
        link = site.rstrip("/") + site_path
    else:
        link = quote(place, safe=":/") if "://" in place else Path(place).as_uri()
    key = _key(workspace, f"{topic}-report")
    create_link_artifact(link, link_text="Read the report", key=key, _sync=True)  # type: ignore[call-arg]


def _key(workspace: Workspace, topic: str) -> str:
    """A key may hold only small letters, digits and dashes. A digest keeps other names apart."""
    name = workspace.name
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"{name}-{topic}" if plain == name else f"{plain}-{digest(name)[:6]}-{topic}".lstrip("-")
