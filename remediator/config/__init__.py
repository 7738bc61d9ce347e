"""The config file: reading it, checking it, and resolving it to policies."""

from pathlib import Path

from remediator.config.model import Config
from remediator.config.yamlfile import ConfigError, read_model

__all__ = ["Config", "ConfigError", "load_config"]


def load_config(path: Path) -> Config:
    return read_model(path, Config)
