"""The `[analysis]` section of the configuration."""

from typing import Annotated

from pydantic import AfterValidator, Field

from shellgames.addresses import parse_network
from shellgames.settings import PathSetting, Settings


class AnalysisSettings(Settings):
    ignore: list[Annotated[str, AfterValidator(lambda text: str(parse_network(text)))]] = Field(
        default=[],
        description="Your own scanners, as addresses or blocks, to leave out of reports.",
    )
    geoip: list[PathSetting] = Field(
        default=[], description="Files in MaxMind's format, for countries and networks."
    )
    yara: list[PathSetting] = Field(
        default=[], description="YARA rules for `shellgames files`: files, or folders of them."
    )
