"""The `[sessions]` section of the configuration."""

from pydantic import Field

from shellgames.settings import Settings


class SessionSettings(Settings):
    warm_actors: int = Field(2, ge=1, description="Session actors that start with the gateway.")
    max_actors: int = Field(
        0, ge=0, description="Session actors to grow to; 0 for one a core of the gateway's machine."
    )
    ray_resource: str | None = Field(
        None, description="A custom Ray resource of which each Session actor reserves 1."
    )
    sessions_per_actor: int = Field(
        0, ge=0, description="Sessions in one actor, past which newcomers queue; 0 for no limit."
    )
    max_sessions: int = Field(
        20_000, ge=1, description="Sessions of one gateway, past which the largest holder's end."
    )
    memory_mb: int = Field(
        2048, ge=1, description="Memory of one gateway's sessions, past which some are unloaded."
    )
    idle_seconds: float = Field(
        120, gt=0, description="Time at a prompt after which a session is saved and unloaded."
    )
    linger_seconds: float = Field(
        300, gt=0, description="Time that background processes run on after the visitor has left."
    )
