"""Checksums of stored counterexamples.

A case with a missing key or a changed shape can still run, and would give a meaningless verdict. So
each is stored with a checksum, and only an unmodified one is evaluated.
"""

import hashlib
import json
from typing import Any


def hash_json(data: Any) -> str:
    """Return a short hash of JSON `data` that survives reformatting, including 1.0 becoming 1."""
    normalized = json.loads(json.dumps(data), parse_int=float)
    return hashlib.sha256(json.dumps(normalized, sort_keys=True).encode()).hexdigest()[:12]


def add_checksum(check: str, case: dict[str, Any]) -> dict[str, Any]:
    return {"checksum": hash_json([check, case]), "case": case}


def verify_checksum(check: str, stored: Any) -> dict[str, Any]:
    """Return the case from `add_checksum`'s output. Raises ValueError if it was modified."""
    match stored:
        case {"checksum": checksum, "case": dict(case)} if checksum == hash_json([check, case]):
            return case
    raise ValueError(f"the counterexample for {check} is incomplete, or has been changed")
