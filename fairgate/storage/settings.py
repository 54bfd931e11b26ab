"""Where each part of a workspace's state lives. Secrets come from here, never from the config."""

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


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
