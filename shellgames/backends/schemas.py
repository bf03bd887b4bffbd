"""JSON schemas in OpenAI's strict mode, and JSON as it stands in a prompt.

In every schema the zero values (`false`, 0, `[]`, an enum's first member) mean that nothing is
wrong and nothing has changed.
"""

import json
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
BOOLEAN: Schema = {"type": "boolean"}


def record(**fields: Schema) -> Schema:
    return {
        "type": "object",
        "properties": fields,
        "required": [*fields],
        "additionalProperties": False,
    }


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def one_of(*names: str) -> Schema:
    return {"type": "string", "enum": [*names]}


def as_data(value: object) -> str:
    """Write JSON. A visitor's text cannot leave its string, nor spell a model's control token."""
    return json.dumps(value, ensure_ascii=False).replace("<|", "\\u003c|")
