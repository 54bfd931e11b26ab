"""Find the registered models that belong to a ledger, under any name that its programme has had."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.store.entities import PagedList

from fairgate.registry import tags
from fairgate.storage.state import State

ALIAS = "champion"
_PAGE = 1000

ItemT = TypeVar("ItemT")


@dataclass
class Listing:
    """One registered model, as MLflow has it."""

    name: str
    head: str | None
    """The ledger's head when this model was last synchronised."""
    description: str | None
    alias: ModelVersion | None
    versions: list[ModelVersion]
    """The MLflow versions whose number and hash are in the ledger, oldest first."""

    def find(self, version: int | None) -> ModelVersion | None:
        """Return the MLflow version for one of the ledger's versions."""
        return next((each for each in self.versions if ledger_version(each) == version), None)


def ledger_version(entry: ModelVersion) -> int:
    return int(entry.tags[tags.VERSION])


def heads_of(state: State) -> list[str]:
    """Return every numbered head that the ledger has had, oldest first."""
    return [*(f"{entry.number - 1}-{entry.previous}" for entry in state.entries[1:]), state.numbered_head]


def find_listings(client: MlflowClient, state: State) -> list[Listing]:
    """Return the models that have a decision's name, or are tagged with one of this ledger's heads."""
    names = {made.name for made in state.decisions.values()}
    heads = set(heads_of(state))
    followers = _pages(partial(client.search_registered_models, f"tags.`{tags.HEAD}` LIKE '%'"))
    own = [model for model in followers if model.name in names or model.tags[tags.HEAD] in heads]
    listings = [_listing(client, state, model) for model in own]
    return listings + find_named(client, state, names, besides=listings)


def find_named(
    client: MlflowClient, state: State, names: Collection[str], *, besides: Sequence[Listing]
) -> list[Listing]:
    """Return the models with these names, except those in `besides`."""
    wanted = sorted(set(names) - {each.name for each in besides})
    models = (
        model for name in wanted for model in client.search_registered_models(f"name = {_quoted(name)}")
    )
    return [_listing(client, state, model) for model in models]


def _listing(client: MlflowClient, state: State, model: RegisteredModel) -> Listing:
    entries = list(_pages(partial(client.search_model_versions, f"name = {_quoted(model.name)}")))
    entries.sort(key=lambda entry: int(entry.version))
    hashes = {(str(version), made.model.sha256) for version, made in state.decisions.items()}
    aliased = str(model.aliases.get(ALIAS))
    return Listing(
        name=model.name,
        head=model.tags.get(tags.HEAD),
        description=model.description,
        alias=next((entry for entry in entries if str(entry.version) == aliased), None),
        versions=[
            entry
            for entry in entries
            if (entry.tags.get(tags.VERSION), entry.tags.get(tags.MODEL_HASH)) in hashes
        ],
    )


def _quoted(name: str) -> str:
    """Quote a name for a search. A programme's name has no quotes, but a model can be renamed in MLflow."""
    return f'"{name}"' if "'" in name else f"'{name}'"


def _pages(search: Callable[..., PagedList[ItemT]]) -> Iterator[ItemT]:
    page = search(max_results=_PAGE)
    yield from page
    while page.token:
        page = search(max_results=_PAGE, page_token=page.token)
        yield from page
