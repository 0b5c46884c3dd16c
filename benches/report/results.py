"""Reading the JSON that the benchmark and its peers write."""

import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Rows = dict[str, Row]


def load(path: Path, mode: str = "eager") -> Rows:
    """The rows of one mode by name, in order. A run that wrote no file has none."""
    rows = json.loads(path.read_text()) if path.exists() else []
    return {row["name"]: row for row in rows if row["mode"] == mode}


def adapter(rows: Rows) -> str:
    return next((row["adapter"] for row in rows.values()), "did not run")


def mismatches(peer: str, rows: Rows) -> list[str]:
    return [f"{peer} is wrong on {name}: {row['mismatch']}" for name, row in rows.items() if row.get("mismatch")]
