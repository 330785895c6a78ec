"""The human-readable files that are written next to an artifact. Read mode ignores them."""

import json
import re
from itertools import count

from skmltransform.inspection.summary import summarize_plan
from skmltransform.planner.plan import Plan

_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r"})


def build_sidecar_files(plan: Plan) -> dict[str, bytes]:
    summary = {"n_rows": plan.row_count, "steps": summarize_plan(plan)}
    # Infinite values become strings, since JSON has no number for them.
    strict_summary = json.loads(json.dumps(summary, default=str), parse_constant=str)
    text = json.dumps(strict_summary, indent=2, ensure_ascii=False) + "\n"
    files = {"summary.json": text.encode(errors="backslashreplace")}
    for scope in plan.graph.scopes:
        _, transform = plan.steps[scope.step.position]
        for prefix, lines in transform.get_text_files(scope.learned).items():
            stem = _sanitize_file_name(f"{prefix}_{scope.name}")
            used_names = {name.casefold() for name in files}
            names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            name = next(name for name in names if name.casefold() not in used_names)
            files[name] = "".join(line.translate(_ESCAPES) + "\n" for line in lines).encode()
    return files


def _sanitize_file_name(text: str) -> str:
    """Apply Beam's rule, which leaves no dot or separator, and keep the name within 255 bytes."""
    name = re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "_", text).strip())
    return name.encode()[:240].decode(errors="ignore")
