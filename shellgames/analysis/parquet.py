"""The logs as one Parquet file, for systems that hold more than a farm does."""

import os
import tempfile
from pathlib import Path

from msgspec import json

from shellgames.analysis.index.reading import Index
from shellgames.analysis.index.sql import literal
from shellgames.analysis.selection import Selection
from shellgames.log_format import to_logged

COLUMNS = {
    "timestamp": "TIMESTAMP",
    **dict.fromkeys(
        ("eventid", "session", "stay", "root", "sensor", "src_ip", "dst_ip"), "VARCHAR"
    ),
    **dict.fromkeys(("src_port", "dst_port", "channel"), "BIGINT"),
    "message": "VARCHAR",
    "fields": "VARCHAR",  # the others, as a JSON object
}


def write_parquet(index: Index, selection: Selection, path: Path) -> int:
    """Write the events of the chosen connections, and return their number."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".shellgames-") as rows:
        for connections in selection.batches(index):
            for time, _, record in index.entries(connections):
                fields = to_logged(
                    record["eventid"],
                    {
                        name: value
                        for name, value in record.items()
                        if name not in COLUMNS and value is not None
                    },
                )
                row = {name: record.get(name) for name in COLUMNS} | {
                    "timestamp": round(time * 1e6)
                }
                rows.write(json.encode(row | {"fields": json.encode(fields).decode()}) + b"\n")
        rows.flush()
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600))
        columns = COLUMNS | {"timestamp": "BIGINT"}
        index.sql.execute(
            "CREATE TEMP VIEW exported AS "
            "SELECT * REPLACE (make_timestamp(timestamp) AS timestamp) "
            f"FROM read_ndjson({literal(rows.name)}, columns = {columns})"
        )
        options = "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 20000, USE_TMP_FILE false"
        return int(index.one(f"COPY exported TO {literal(str(path.resolve()))} ({options})")[0])
