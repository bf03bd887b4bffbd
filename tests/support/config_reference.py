"""The tables of docs/configuration.md. `make docs` writes them, and a test holds them current."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from cluster.config import Config

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
HEADING = "## Keys\n"


def tables(section=Config, name=""):
    rows, below = [], []
    for key, field in section.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            below += tables(type(default), f"{name}.{key}".lstrip("."))
        else:
            value = to_jsonable_python(default)
            shown = "unset" if value is None else f"`{json.dumps(value)}`"
            assert field.description, f"{name}.{key} has no description"
            rows.append(f"| `{key}` | {shown} | {field.description} |")
    title = [f"### `[{name}]`", ""] if name else []
    return ["", *title, "| key | default | meaning |", "|---|---|---|", *rows, *below]


def current_page():
    return PAGE.read_text().partition(HEADING)[0] + HEADING + "\n".join(tables()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page())
