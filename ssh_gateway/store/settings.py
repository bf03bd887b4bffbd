"""The `[store]` section of the configuration."""

from pydantic import Field

from shellgames.settings import Settings


class StoreSettings(Settings):
    postgresql: str | None = Field(
        None, description="A URL, in place of SQLite in the data directory. PGPASSWORD is read."
    )
    max_age_days: float = Field(90, gt=0, description="Drop a view that has been unused this long.")
    max_size_mb: int = Field(10_240, gt=0, description="Drop views above this total.")
