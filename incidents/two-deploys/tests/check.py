"""Compares the agent's answer with the expected one. All three parts must be right."""

import json
import sys
from datetime import datetime, timezone
from pathlib import Path


def moment(text: str) -> datetime:
    parsed = datetime.fromisoformat(text.replace("Z", "+00:00"))
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=timezone.utc)


expected = json.loads(Path("/tests/expected.json").read_text())
answer = json.loads(Path("/workdir/answer.json").read_text())
cause = str(answer["cause"]).strip().lower()
parts = {
    "cause": cause == expected["cause"] or len(cause) >= 7 and expected["cause"].startswith(cause),
    "first_failing": answer["first_failing"] == expected["first_failing"],
    "onset": abs(moment(answer["onset"]) - moment(expected["onset"])).total_seconds() <= 60 * expected["minutes"],
}
print(parts)
sys.exit(0 if all(parts.values()) else 1)
