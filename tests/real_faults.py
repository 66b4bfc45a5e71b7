"""Runs PostgreSQL, nginx and Prometheus, breaks each on purpose, and checks the onsets that triage finds.

Its arguments are the triage program and an empty folder, which keeps the logs and metrics. All listens on loopback.
"""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

TRIAGE, FOLDER = sys.argv[1], Path(sys.argv[2]).resolve()
# In seconds. PostgreSQL publishes its counts about once a second, so a shorter interval would show that instead.
SAMPLE, WARM_UP, HEALTHY, FAULT = 2, 30, 160, 30
DASHBOARD = {
    "pg_connections": 'pg_stat_database_numbackends{datname="postgres"}',
    "pg_commits_total": 'pg_stat_database_xact_commit{datname="postgres"}',
    "pg_rollbacks_total": 'pg_stat_database_xact_rollback{datname="postgres"}',
    "pg_rows_read_total": 'pg_stat_database_tup_returned{datname="postgres"}',
    "pg_blocks_hit_total": 'pg_stat_database_blks_hit{datname="postgres"}',
    "pg_deadlocks_total": 'pg_stat_database_deadlocks{datname="postgres"}',
    "pg_size_bytes": 'pg_database_size_bytes{datname="postgres"}',
    "nginx_requests_total": "nginx_http_requests_total",
    "nginx_connections": "nginx_connections_active",
    "prometheus_series": "prometheus_tsdb_head_series",
    "prometheus_samples_total": "sum(prometheus_tsdb_head_samples_appended_total)",
    "goroutines": "go_goroutines",
    "open_files": "process_open_fds",
    "scrape_seconds": "scrape_duration_seconds",
    "up": "up",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


PG, FRONT, BACK, PROMETHEUS, PG_EXPORTER, NGINX_EXPORTER = (free_port() for _ in range(6))
DATABASE = f"postgresql://postgres@127.0.0.1:{PG}/postgres?sslmode=disable"
# PostgreSQL refuses to run as root.
USER = "nobody" if os.getuid() == 0 else None
programs = ExitStack()


def start(log: str, *command: str, **environment: str) -> subprocess.Popen:
    output = programs.enter_context((FOLDER / log).open("a"))
    process = subprocess.Popen(command, stdout=output, stderr=output, user=USER, env=os.environ | environment, cwd=FOLDER)
    programs.callback(process.wait)
    programs.callback(process.terminate)
    return process


def run(*command: str) -> None:
    subprocess.run(command, check=True, capture_output=True, user=USER, cwd=FOLDER)


def fetch(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5) as answer:
        return answer.read()


def nginx(name: str, port: int, location: str) -> subprocess.Popen:
    folders = "".join(f"{kind}_temp_path {FOLDER}/tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    server = f"listen 127.0.0.1:{port}; location / {{ {location}; }} location /status {{ stub_status; }}"
    http = f"{folders} access_log {FOLDER}/{name}-access.log; server {{ {server} }}"
    (FOLDER / f"{name}.conf").write_text(f"daemon off; pid {FOLDER}/{name}.pid; events {{}} http {{ {http} }}")
    return start(f"{name}-error.log", "nginx", "-e", "stderr", "-c", f"{FOLDER}/{name}.conf", TZ="UTC")


def browse() -> None:
    for number in range(1_000_000):
        with suppress(OSError):
            fetch(f"http://127.0.0.1:{FRONT}/items/{number}")
        time.sleep(0.05)


def scrape(**ports: int) -> None:
    targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"job": job}} for job, port in ports.items()]
    (FOLDER / "targets.json").write_text(json.dumps(targets))


def save_metrics(since: float) -> None:
    results = []
    for name, query in DASHBOARD.items():
        asked = urllib.parse.urlencode({"query": f"{query}" if "(" in query else f"{query}[1h]", "start": since, "end": time.time(), "step": SAMPLE})
        route = "query_range" if "(" in query else "query"
        for series in json.loads(fetch(f"http://127.0.0.1:{PROMETHEUS}/api/v1/{route}?{asked}"))["data"]["result"]:
            results.append({"metric": {"__name__": name, "job": series["metric"].get("job", "")}, "values": series["values"]})
    (FOLDER / "metrics.json").write_text(json.dumps({"status": "success", "data": {"result": results}}))


def record() -> tuple[float, dict[str, float]]:
    """Returns when the healthy run began, and when each fault did."""
    FOLDER.chmod(0o777)
    run("initdb", "-D", "pg", "-U", "postgres", "-A", "trust")
    settings = ["max_connections=30", "log_min_duration_statement=20", "log_timezone=Europe/Berlin", "log_connections=on"]
    start("postgresql.log", "postgres", "-D", "pg", "-p", str(PG), "-k", "", *(f"--{one}" for one in settings))
    while subprocess.run(["pg_isready", "-q", "-d", DATABASE], check=False).returncode:
        time.sleep(0.2)
    run("pgbench", "-i", "-s", "5", DATABASE)
    run("psql", DATABASE, "-c", "CHECKPOINT")
    start("pgbench.txt", "pgbench", "-S", "-c", "4", "-R", "15", "-T", "900", DATABASE)
    backend = nginx("back", BACK, "return 200 fine")
    nginx("front", FRONT, f"proxy_pass http://127.0.0.1:{BACK}")
    threading.Thread(target=browse, daemon=True).start()
    start("pg-exporter.txt", "prometheus-postgres-exporter", f"--web.listen-address=127.0.0.1:{PG_EXPORTER}", DATA_SOURCE_NAME=DATABASE)
    exporter = start("nginx-exporter.txt", "prometheus-nginx-exporter", f"-web.listen-address=127.0.0.1:{NGINX_EXPORTER}", f"-nginx.scrape-uri=http://127.0.0.1:{FRONT}/status", "-nginx.retries=5")
    scrape(prometheus=PROMETHEUS, postgres=PG_EXPORTER, nginx=NGINX_EXPORTER)
    job = {"job_name": "all", "file_sd_configs": [{"files": ["targets.json"]}]}
    (FOLDER / "prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": f"{SAMPLE}s"}, "scrape_configs": [job]}))
    start("prometheus.log", "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address=127.0.0.1:{PROMETHEUS}")
    time.sleep(WARM_UP)
    began, faults = time.time(), {}
    time.sleep(HEALTHY)

    def leak_connections() -> None:
        for _ in range(FAULT // SAMPLE):
            start("psql.txt", "psql", DATABASE, "-c", "SELECT pg_sleep(600)")
            time.sleep(SAMPLE)

    for name, cause in {
        "leaked connections": leak_connections,
        "stopped backend": backend.terminate,
        "stopped target": exporter.terminate,
        "dropped index": lambda: run("psql", DATABASE, "-c", "ALTER TABLE pgbench_accounts DROP CONSTRAINT pgbench_accounts_pkey"),
    }.items():
        faults[name] = time.time()
        cause()
        time.sleep(max(0, faults[name] + FAULT - time.time()))
    save_metrics(began)
    run("pg_ctl", "stop", "-D", "pg", "-m", "immediate")
    return began, faults


def triage(command: str, since: float, until: float, *arguments: str) -> str:
    period = ["--since", str(int(since)), "--until", str(int(until))]
    return subprocess.check_output([TRIAGE, command, *period, *arguments], cwd=FOLDER, text=True)


if not (FOLDER / "times.json").exists():
    with programs:
        (FOLDER / "times.json").write_text(json.dumps(record()))
began, faults = json.loads((FOLDER / "times.json").read_text())
everything = ["metrics.json", "postgresql.log", "front-access.log", "front-error.log", "prometheus.log"]
healthy = triage("timeline", began, began + HEALTHY, *everything)
print(healthy)
passed = [healthy.startswith("No onset was found")]
for fault, command, file, row in [
    ("leaked connections", "metrics", "metrics.json", r"pg_connections.* ramp up +onset=(\S+)"),
    ("stopped backend", "timeline", "front-access.log", r"Onset: (\S+),"),
    ("stopped backend", "patterns", "front-error.log", r"error .* first=(\S+) .*Connection refused"),
    ("stopped target", "metrics", "metrics.json", r"up\{job=nginx\} +step down +onset=(\S+)"),
    ("dropped index", "metrics", "metrics.json", r"pg_rows_read_total.* (?:step|ramp) up +onset=(\S+)"),
    ("dropped index", "patterns", "postgresql.log", r"new .* first=(\S+) .*SELECT abalance"),
]:
    found = re.search(row, triage(command, began, faults[fault] + FAULT, file))
    error = (datetime.fromisoformat(found[1]).timestamp() - faults[fault]) / SAMPLE if found else float("inf")
    print(f"{fault}, by `triage {command} {file}`: {error:+.1f} samples")
    passed.append(abs(error) <= 2)
sys.exit(0 if all(passed) else 1)
