"""Environment variables: where a workspace's state is kept, and its secrets. No secret goes in the config."""

import math
import time
from typing import Any

from pydantic import SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from fairgate.core.errors import ConfigError, FairgateError

_BLOCK = "prefect-block:"
_FRESH_SECONDS = 60

_blocks: dict[str, tuple[float, str | None]] = {}
"""For each block's name, when it was last requested from Prefect and its last known value."""


class _BlockSecret(SecretStr):
    """A secret given as `prefect-block:NAME`. It is fetched on use, so an outage stops only what needs it."""

    def get_secret_value(self) -> str:
        name = super().get_secret_value().removeprefix(_BLOCK)
        asked, value = _blocks.get(name, (-math.inf, None))
        if time.monotonic() - asked > _FRESH_SECONDS:
            value = _load_block(name) or value
            _blocks[name] = time.monotonic(), value
        if value is None:
            raise FairgateError(
                f"Prefect did not give the Secret block '{name}'. Check PREFECT_API_URL, or set the "
                f"variable to the secret itself in place of {_BLOCK}{name}."
            )
        return value


def _load_block(name: str) -> str | None:
    """Return a Secret block's value, or None if Prefect does not answer."""
    from prefect.blocks.system import Secret

    try:
        block: Any = Secret.load(name, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise ConfigError(f"Prefect has no Secret block '{name}'. Create it, or correct the name.") from None
    except Exception:  # An outage raises many kinds of error, whose text may hold a password.
        return None
    return str(block.get())


class Settings(BaseSettings):
    """Read from `FAIRGATE_*` variables. Whatever is unset lives in the workspace's `store` folder."""

    model_config = SettingsConfigDict(env_prefix="FAIRGATE_", env_ignore_empty=True)

    database_url: SecretStr | None = None
    files_url: str | None = None
    mlflow_url: str | None = None
    source_url: SecretStr | None = None
    dask_address: str | None = None
    inbox: str | None = None
    settle_seconds: float = 60
    alert_urls: SecretStr | None = None
    site_url: str | None = None
    metrics_token: SecretStr | None = None
    login_domain: str | None = None
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = "profile"
    oidc_name_claim: str = "preferred_username"
    oidc_roles_claim: str = "roles"
    oidc_reviewer_role: str = "fairgate-reviewer"
    oidc_viewer_role: str = "fairgate-viewer"

    @field_validator("database_url", "source_url", "alert_urls", "metrics_token", "oidc_client_secret")
    @classmethod
    def _from_block(cls, given: SecretStr | None) -> SecretStr | None:
        """Treat `prefect-block:NAME` as a reference to a Prefect Secret block."""
        if given is None or not given.get_secret_value().startswith(_BLOCK):
            return given
        return _BlockSecret(given.get_secret_value())
