"""Writes an incident as a case in Harbor's format. Times are minutes since the incident's data begins."""

import gzip
import hashlib
import json
import random
import shutil
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from pathlib import Path

Curve = Callable[[float], float]
HERE = Path(__file__).parent

INSTRUCTION = """\
You are on call, and this alert has fired:

> {alert}

{system}

All that there is to go on is in `/workdir/data`. Find the cause, and write `/workdir/answer.json` with these keys:

- `cause`: the hash of the commit, or the name of the flag, that caused the incident. If none did, it is `"none"`.
- `first_failing`: the component in which the fault began. It is one of {components}.
- `onset`: when the fault began there, in UTC, such as `"2026-01-31T14:05:00Z"`.
"""
TASK = """\
[metadata]
labels = "model-labelled"

[agent]
timeout_sec = 900

[verifier]
timeout_sec = 60
"""
TEST = """\
#!/bin/bash
mkdir -p /logs/verifier
if python3 /tests/check.py; then echo 1; else echo 0; fi | tee /dev/stderr | tail -n 1 >/logs/verifier/reward.txt
"""


def step(at: float, before: float, after: float) -> Curve:
    return lambda minute: before if minute < at else after


def ramp(start: float, end: float, before: float, after: float) -> Curve:
    return lambda minute: before + (after - before) * min(1, max(0, (minute - start) / (end - start)))


def level(value: float) -> Curve:
    return lambda _: value


class Incident:
    def __init__(self, name: str, begins: str, minutes: int) -> None:
        self.folder = HERE.parent / name
        self.begins = datetime.fromisoformat(begins).replace(tzinfo=timezone.utc)
        self.minutes = minutes
        self.random = random.Random(name)
        self.lines: dict[str, list[tuple[float, str]]] = {}
        self.commits: list[tuple[float, str]] = []
        shutil.rmtree(self.folder, ignore_errors=True)

    def time(self, minute: float, pattern: str = "%Y-%m-%dT%H:%M:%SZ", hours: int = 0) -> str:
        at = (self.begins + timedelta(minutes=minute)).astimezone(timezone(timedelta(hours=hours)))
        return at.strftime(pattern.replace("%L", f"{at.microsecond // 1000:03}"))

    def write(self, path: str, text: str) -> None:
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.compress(text.encode(), mtime=0) if path.endswith(".gz") else text.encode())

    def near(self, value: float, share: float = 0.06) -> float:
        return max(0, self.random.gauss(value, share * value))

    def id(self) -> int:
        return self.random.randrange(10_000, 99_999)

    def log(self, file: str, minute: float, line: str) -> None:
        self.lines.setdefault(file, []).append((minute, line))

    def logs(self, file: str, per_minute: Curve, line: Callable[[float], str]) -> None:
        """Adds lines at random times, at a rate that may change."""
        most = max(per_minute(minute) for minute in range(self.minutes))
        minute = self.random.expovariate(most)
        while minute < self.minutes:
            if self.random.random() < per_minute(minute) / most:
                self.log(file, minute, line(minute))
            minute += self.random.expovariate(most)

    def metrics(self, file: str, series: dict[str, tuple[Curve, float]]) -> None:
        """Each series is `component/metric`, with its curve and its noise. The file's name chooses the format."""
        minutes = range(self.minutes)
        values = {
            name: [f"{self.near(curve(minute), noise):.4g}" for minute in minutes]
            for name, (curve, noise) in series.items()
        }
        if file.endswith(".json"):
            results = [
                {
                    "metric": {"__name__": name.split("/")[1], "service": name.split("/")[0]},
                    "values": [[int(self.begins.timestamp()) + 60 * minute, own[minute]] for minute in minutes],
                }
                for name, own in values.items()
            ]
            rows = [json.dumps({"status": "success", "data": {"resultType": "matrix", "result": results}})]
        elif "long" in file:
            rows = ["timestamp,service,metric,value"]
            rows += [
                f"{self.time(m)},{name.replace('/', ',')},{own[m]}" for m in minutes for name, own in values.items()
            ]
        else:
            rows = [",".join(["time", *(name.replace("/", ".") for name in values)])]
            rows += [",".join([self.time(minute), *(own[minute] for own in values.values())]) for minute in minutes]
        self.write(f"environment/data/{file}", "\n".join(rows) + "\n")

    def commit(self, minute: float, subject: str, path: str, change: str) -> str:
        """Returns its hash."""
        sha = hashlib.sha1(f"{self.folder.name} {subject}".encode()).hexdigest()
        team = path.split("/")[0]
        header = f"commit {sha}\nAuthor: {team} team <{team}@example.com>\n"
        date = self.time(minute, "%a %b %d %H:%M:%S %Y %z")
        diff = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@\n{change}\n"
        self.commits.append((minute, f"{header}Date:   {date}\n\n    {subject}\n\n{diff}"))
        return sha

    def deploy(self, minute: float, service: str, *commits: str) -> None:
        if "deploys.csv" not in self.lines:
            self.log("deploys.csv", float("-inf"), "deployed_at,service,commits")
        self.log("deploys.csv", minute, f"{self.time(minute)},{service},{' '.join(sha[:8] for sha in commits)}")

    def finish(self, alert: str, system: str, components: list[str], expected: dict[str, object]) -> None:
        for file, lines in self.lines.items():
            self.write(f"environment/data/{file}", "".join(f"{line}\n" for _, line in sorted(lines)))
        self.write("environment/data/git-log.txt", "\n".join(text for _, text in sorted(self.commits, reverse=True)))
        self.write("environment/Dockerfile", "FROM python:3.12-slim\nWORKDIR /workdir\nCOPY data/ /workdir/data/\n")
        names = ", ".join(f"`{name}`" for name in components)
        self.write("instruction.md", INSTRUCTION.format(alert=alert, system=system, components=names))
        self.write("task.toml", TASK)
        self.write("tests/test.sh", TEST)
        self.write("tests/check.py", (HERE / "check.py").read_text())
        self.write("tests/expected.json", json.dumps(expected, indent=2) + "\n")
        answer = json.dumps({key: expected[key] for key in ("cause", "first_failing", "onset")})
        self.write("solution/solve.sh", f"#!/bin/bash\necho '{answer}' >/workdir/answer.json\n")
