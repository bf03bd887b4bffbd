"""Configuration, bring-up and the command line."""

from pathlib import Path

CODE_ROOT = Path(__file__).parent.parent  # holds this package and its siblings
DEFAULT_DATA_DIR = Path("data")
ENVIRONMENT_PREFIX = "SHELLGAMES_"
