"""The settings in `fairgate.yaml`, checked before any work starts."""

from fairgate.config.base import CONFIG_FILE, load_config, parse_config
from fairgate.config.workspace import Config

__all__ = ["CONFIG_FILE", "Config", "load_config", "parse_config"]
