"""Where each part of a workspace's state lives."""

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """Read from `FAIRGATE_*` variables. Whatever is unset lives in the workspace's `store` folder."""

    model_config = SettingsConfigDict(env_prefix="FAIRGATE_", env_ignore_empty=True)

    database_url: SecretStr | None = None
    files_url: str | None = None
    mlflow_url: SecretStr | None = None
