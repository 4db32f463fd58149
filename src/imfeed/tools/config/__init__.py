"""Loaders from a TOML, YAML or JSON file, or from a dict."""

from imfeed.tools.config.building import Config, Loaders, from_config
from imfeed.tools.config.parsing import is_config

__all__ = ["Config", "Loaders", "from_config", "is_config"]
