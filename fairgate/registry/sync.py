"""Bring MLflow up to date with the ledger. Safe to repeat, so it also repairs after a crash or an upgrade."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from fairgate.core.clock import today
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.core.progress import say
from fairgate.promotion.rules import serving
from fairgate.registry import tags
from fairgate.registry.client import explained, mlflow_client
from fairgate.registry.descriptions import PROGRAMME
from fairgate.registry.listing import ALIAS, Listing, find_listings, find_named, heads_of, ledger_version
from fairgate.registry.monitored import log_findings, log_monitoring
from fairgate.registry.versions import complete_version, create_version, is_complete, set_tags
from fairgate.storage.casework_figures import Caseworks
from fairgate.storage.ledger import check_head
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

__all__ = ["ALIAS", "Registered", "read_registry", "sync_registry"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registered:
    """What MLflow says, in the ledger's version numbers."""

    aliased: str | None = None
    """What the alias names. Where the programme's names disagree, a version that may not flag."""
    head: str | None = None
    """The head at which the alias was right, or one that the ledger never had. None if neither is known."""
    incomplete: tuple[int, ...] = ()
    """Versions that do not load until `sync_registry` has written their files."""


def read_registry(workspace: Workspace) -> Registered:
    with mlflow_client(workspace) as client:
        state = workspace.state()
        listings = find_listings(client, state)
        listings += find_named(client, state, [workspace.name], besides=listings)
    in_service = str(serving(state, today()))
    aliased = [_aliased(listing) for listing in listings if listing.alias]
    incomplete = {ledger_version(each) for one in listings for each in one.versions if not is_complete(each)}
    return Registered(
        aliased=min(aliased, key=lambda version: version == in_service, default=None),
        head=_head_seen(listings, heads_of(state)),
        incomplete=tuple(sorted(incomplete)),
    )


def sync_registry(workspace: Workspace) -> None:
    """Stop what may not flag, then register what is missing, then start what may.

    A step that fails holds up no other. The first error is raised at the end.
    """
    if not workspace.state().decisions:
        return
    with mlflow_client(workspace) as client:
        _Sync(client, workspace).run()


def _head_seen(listings: list[Listing], own_heads: list[str]) -> str | None:
    seen = [listing.head for listing in listings if listing.head]
    if unknown := [head for head in seen if head not in own_heads]:
        return unknown[0]
    oldest = min(seen, key=own_heads.index, default=None)
    # A sync that was cut short can have taken the alias off since that head, and not yet put it back.
    if oldest != own_heads[-1] and not any(listing.alias for listing in listings):
        return None
    return oldest


def _aliased(listing: Listing) -> str:
    if listing.alias and listing.alias in listing.versions:
        return str(ledger_version(listing.alias))
    return "an outside model"


class _Sync:
    def __init__(self, client: MlflowClient, workspace: Workspace) -> None:
        self.client = client
        self.workspace = workspace
        # Read under MLflow's lock, so that an older state never overwrites a newer one.
        self.state = workspace.state()
        self.day = today()
        self.serving = serving(self.state, self.day)
        self.heads = heads_of(self.state)
        self.errors: list[FairgateError] = []

    def run(self) -> None:
        listings = find_listings(self.client, self.state)
        for listing in listings:
            self._stop(listing)
        with self._step():
            listings += self._under_todays_name(listings)
        listings = [listing for listing in listings if self._check_witness(listing)]
        with self._step():
            self._create_missing(listings)
        for listing in listings:
            self._complete(listing)
            with self._step():
                self._start(listing)
        with self._step():
            self._log_monitoring(listings)
        for error in self.errors[1:]:
            log.warning("%s", error)
        if self.errors:
            raise self.errors[0]

    @contextmanager
    def _step(self, context: str = "") -> Iterator[None]:
        """Keep an error for the end, and go on."""
        try:
            with redact_errors(), explained():
                yield
        except FairgateError as error:
            self.errors.append(type(error)(f"{context} {error}") if context else error)

    def _tags(self, listing: Listing, version: int) -> dict[str, str]:
        return tags.version_tags(self.state, version, listing.name, self.day)

    def _follows_ledger(self, listing: Listing) -> bool:
        return listing.head is None or listing.head in self.heads

    def _stop(self, listing: Listing) -> None:
        """Tag whatever may not flag, and take the alias off it. This reads neither the config nor a file."""
        stopped = [each for each in listing.versions if ledger_version(each) != self.serving]
        # Those that could flag until now go first.
        for entry in sorted(stopped, key=lambda each: each.tags.get(tags.MAY_FLAG) != tags.YES):
            with self._step():
                set_tags(self.client, entry, self._tags(listing, ledger_version(entry)))
        if alias := listing.alias:
            # A model that follows another ledger may have a champion that this one has never heard of.
            outside = alias not in listing.versions and self._follows_ledger(listing)
            if alias in stopped or outside:
                with self._step():
                    self._take_alias_off(listing)

    def _take_alias_off(self, listing: Listing) -> None:
        """Hand it straight to a successor that is ready, so that a client never finds it missing."""
        successor = listing.find(self.serving)
        if successor and is_complete(successor) and self._follows_ledger(listing):
            self._set_alias(listing, successor)
        else:
            self.client.delete_registered_model_alias(listing.name, ALIAS)
            listing.alias = None

    def _set_alias(self, listing: Listing, entry: ModelVersion) -> None:
        set_tags(self.client, entry, self._tags(listing, ledger_version(entry)))
        self.client.set_registered_model_alias(listing.name, ALIAS, entry.version)
        listing.alias = entry

    def _under_todays_name(self, known: list[Listing]) -> list[Listing]:
        """The model under the programme's present name, unless it is known already. Creates it if need be."""
        name = self.workspace.name
        if any(listing.name == name for listing in known):
            return []
        if found := find_named(self.client, self.state, [name], besides=known):
            self._stop(found[0])
            return found
        # The first head marks it as this ledger's, without saying that it is up to date.
        self.client.create_registered_model(name, {tags.HEAD: self.heads[0]}, PROGRAMME)
        return [Listing(name, self.heads[0], PROGRAMME, alias=None, versions=[])]

    def _check_witness(self, listing: Listing) -> bool:
        """Whether to write more to this model. A head that the ledger never had is evidence, and stays."""
        if self._follows_ledger(listing):
            return True
        with self._step():
            number, _, head = str(listing.head).partition("-")
            witness = f"MLflow's model '{listing.name}'"
            check_head(self.workspace.ledger.links(), int(number), head, witness=witness)
            return True
        return False

    def _create_missing(self, listings: list[Listing]) -> None:
        """Only the present name gains versions."""
        current = next((each for each in listings if each.name == self.workspace.name), None)
        if current is None:
            return
        for version in self.state.decisions:
            if current.find(version) is None:
                with self._step(f"Version {version} is not in MLflow."):
                    twin = next(filter(None, (listing.find(version) for listing in listings)), None)
                    wanted = self._tags(current, version)
                    entry = create_version(self.client, self.workspace, current.name, wanted, twin=twin)
                    current.versions.append(entry)

    def _complete(self, listing: Listing) -> None:
        for entry in listing.versions:
            if not is_complete(entry):
                version = ledger_version(entry)
                say(f"Registering version {version} in MLflow")
                with self._step(f"Version {version} is not complete in MLflow."):
                    complete_version(self.client, self.workspace, self.state.decision(version), entry)

    def _start(self, listing: Listing) -> None:
        """Tag the version in service and give it the alias, then note how far the model has followed."""
        for entry in listing.versions:
            if ledger_version(entry) == self.serving:
                set_tags(self.client, entry, self._tags(listing, ledger_version(entry)))
        champion = listing.find(self.serving)
        if champion and not is_complete(champion):
            return
        if champion and listing.alias is not champion:
            self._set_alias(listing, champion)
        if listing.head != self.state.numbered_head:
            self.client.set_registered_model_tag(listing.name, tags.HEAD, self.state.numbered_head)
        if not listing.description:
            self.client.update_registered_model(listing.name, PROGRAMME)

    def _log_monitoring(self, listings: list[Listing]) -> None:
        windows = Windows(self.workspace.database).all()
        caseworks = {each.version: each for each in Caseworks(self.workspace.database).all()}
        runs = {str(each.run_id): ledger_version(each) for listing in listings for each in listing.versions}
        for run_id, version in runs.items():
            if own := [window for window in windows if window.version == version]:
                with self._step(f"The monitoring figures of version {version} are not in MLflow."):
                    log_monitoring(self.client, run_id, own, self.state.decision(version).test_year)
            if casework := caseworks.get(version):
                with self._step(f"The findings on version {version} are not in MLflow."):
                    log_findings(self.client, run_id, casework, self.state.decision(version).test_year)
