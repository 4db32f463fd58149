"""Loaders from a TOML, YAML or JSON file, or from a dict."""

from imfeed.config.building import Config, Loaders, from_config
from imfeed.config.reading import is_config

__all__ = ["Config", "Loaders", "from_config", "is_config"]
