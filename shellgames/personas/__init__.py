"""Personas: what kind of machine a decoy is, and how its views are made."""

from shellgames.memory.decoy import Decoy
from shellgames.memory.persona import Persona
from shellgames.personas.building import build_image
from shellgames.personas.loading import DEFAULT_PERSONA, load_persona, shipped_personas
from shellgames.personas.planning import derive_decoy
from shellgames.personas.recipes import recipe_of, rootfs_for, rootfs_of
from shellgames.personas.views import open_view

__all__ = [
    "DEFAULT_PERSONA",
    "Decoy",
    "Persona",
    "build_image",
    "derive_decoy",
    "load_persona",
    "open_view",
    "recipe_of",
    "rootfs_for",
    "rootfs_of",
    "shipped_personas",
]
