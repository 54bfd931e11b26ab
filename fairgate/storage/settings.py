"""Where each part of a workspace's state lives. Secrets come from here, never from the config."""

from typing import Any

from pydantic import SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from fairgate.core.errors import ConfigError

_BLOCK = "prefect-block:"


class Settings(BaseSettings):
    """Read from `FAIRGATE_*` variables. Whatever is unset lives in the workspace's `store` folder."""

    model_config = SettingsConfigDict(env_prefix="FAIRGATE_", env_ignore_empty=True)

    database_url: SecretStr | None = None
    files_url: str | None = None
    mlflow_url: str | None = None
    dask_address: str | None = None
    inbox: str | None = None
    settle_seconds: float = 60
    alert_urls: SecretStr | None = None
    site_url: str | None = None
    metrics_token: SecretStr | None = None
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = "profile"
    oidc_name_claim: str = "preferred_username"
    oidc_roles_claim: str = "roles"
    oidc_reviewer_role: str = "fairgate-reviewer"
    oidc_viewer_role: str = "fairgate-viewer"

    @field_validator("database_url", "alert_urls", "metrics_token", "oidc_client_secret")
    @classmethod
    def _from_block(cls, given: SecretStr | None) -> SecretStr | None:
        """`prefect-block:NAME` stands for the value of that Secret block."""
        if given is None or not given.get_secret_value().startswith(_BLOCK):
            return given
        from prefect.blocks.system import Secret

        name = given.get_secret_value().removeprefix(_BLOCK)
        try:
            block: Any = Secret.load(name, _sync=True)  # type: ignore[call-arg]
        except ValueError:
            raise ConfigError(
                f"Prefect has no Secret block '{name}'. Create it, or correct the name."
            ) from None
        return SecretStr(block.get())
