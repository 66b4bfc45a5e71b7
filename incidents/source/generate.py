"""Writes the six incidents beside this folder. All of their data is made up, and is the same at each run."""

import json

from writing import Incident, level, ramp, step


def access_line(case: Incident, minute: float, request: str, status: int, seconds: float) -> str:
    time = case.time(minute, "%d/%b/%Y:%H:%M:%S %z")
    client = f"10.8.{case.random.randrange(9)}.{case.random.randrange(250)}"
    return f'{client} - - [{time}] "{request} HTTP/1.1" {status} {case.id() // 40} "-" "app/7.2" {seconds:.3f}'


def text_line(case: Incident, minute: float, text: str) -> str:
    return f"{case.time(minute, '%Y-%m-%d %H:%M:%S,%L')} {text}"


def json_line(case: Incident, minute: float, severity: str, message: str, **fields: object) -> str:
    return json.dumps({"ts": case.time(minute, "%Y-%m-%dT%H:%M:%S.%LZ"), "level": severity, "msg": message, **fields})


def logfmt_line(case: Incident, minute: float, severity: str, message: str, fields: str = "") -> str:
    return f'time={case.time(minute, "%Y-%m-%dT%H:%M:%S.%LZ")} level={severity} msg="{message}" {fields}'.strip()


def slow_leak() -> None:
    case = Incident("slow-leak", "2026-03-10T04:00", 420)
    tidy = case.commit(
        20, "Name the resize presets", "thumbs/presets.py", "-SMALL = (160, 160)\n+SMALL = Size(160, 160)"
    )
    cause = case.commit(
        35,
        "Report slow renders",
        "thumbs/render.py",
        "+recent = {}\n \n def render(job):\n     image = decode(job.source)\n+    recent[job.id] = (time.time(), image)\n"
        "     return encode(resize(image, job.size))",
    )
    case.deploy(94, "thumbs", tidy, cause)
    case.deploy(210, "catalog", case.commit(180, "Sort by margin", "catalog/rank.py", "-key=price\n+key=margin"))
    decoy = case.commit(
        370, "Shorten the upstream timeout", "edge/nginx.conf", "-proxy_read_timeout 60s;\n+proxy_read_timeout 45s;"
    )
    case.deploy(386, "edge", decoy)
    heap = ramp(95, 392, 410, 2040)
    case.metrics(
        "metrics.csv",
        {
            "edge/requests_per_s": (level(310), 0.05),
            "edge/error_pct": (step(392, 0.2, 14), 0.15),
            "edge/memory_mb": (level(96), 0.01),
            "catalog/p99_ms": (level(85), 0.08),
            "catalog/memory_mb": (level(620), 0.02),
            "thumbs/memory_mb": (heap, 0.012),
            "thumbs/cpu_pct": (level(44), 0.1),
            "thumbs/p99_ms": (step(390, 240, 5200), 0.1),
            "storage/p99_ms": (level(31), 0.12),
        },
    )
    image = "GET /img/{}"
    case.logs("logs/edge.log", level(2), lambda m: access_line(case, m, image.format(case.id()), 200, case.near(0.2)))
    case.logs(
        "logs/edge.log", step(392, 0.01, 5), lambda m: access_line(case, m, image.format(case.id()), 502, case.near(5))
    )
    case.logs("logs/thumbs.log", level(1.2), lambda m: text_line(case, m, f"INFO rendered job {case.id()}"))
    case.logs(
        "logs/thumbs.log",
        level(0.06),
        lambda m: text_line(case, m, f"ERROR cannot decode upload {case.id()}: bad header"),
    )
    case.log("logs/thumbs.log", 94.4, text_line(case, 94.4, "INFO listening on :8000"))
    trace = '\nTraceback (most recent call last):\n  File "thumbs/codec.py", line 31, in decode\nMemoryError'
    case.logs("logs/thumbs.log", step(391, 0, 2), lambda m: text_line(case, m, f"ERROR job {case.id()} failed{trace}"))
    case.logs("logs/catalog.log", level(0.7), lambda m: json_line(case, m, "info", "listed", items=case.id() % 60))
    case.finish(
        "2026-03-10 10:38 UTC: over 10% of the requests at `edge` fail.",
        "`edge` passes requests to `catalog` and `thumbs`, which reads from `storage`.",
        ["edge", "catalog", "thumbs", "storage"],
        {"cause": cause, "first_failing": "thumbs", "onset": case.time(95), "minutes": 20, "decoy": decoy},
    )


def slow_provider() -> None:
    case = Incident("slow-provider", "2026-04-21T12:00", 200)
    case.deploy(48, "cart", case.commit(15, "Round the displayed total", "cart/view.ts", "-total\n+total.toFixed(2)"))
    decoy = case.commit(
        110,
        "Refactor the tax client",
        "checkout/tax.go",
        '-func (c *Client) Get(o Order) (Quote, error) {\n+func (c *Client) Quote(o Order) (Quote, error) {\n \treturn c.post("/v2/quote", o)',
    )
    case.deploy(139, "checkout", decoy)
    case.metrics(
        "prometheus.json",
        {
            "checkout/p99_ms": (step(153, 420, 8000), 0.06),
            "checkout/error_pct": (step(154, 0.3, 31), 0.12),
            "checkout/busy_workers": (ramp(151, 155, 14, 64), 0.05),
            "checkout/cpu_pct": (level(35), 0.1),
            "cart/p99_ms": (level(60), 0.1),
            "invoices/tax_call_ms": (step(151, 130, 7400), 0.1),
            "checkout/tax_call_ms": (step(151, 125, 7600), 0.1),
            "orders-db/p99_ms": (level(9), 0.1),
        },
    )
    file = "logs/checkout.jsonl"
    case.logs(file, step(153, 3, 1.5), lambda m: json_line(case, m, "info", "order placed", order=case.id()))
    case.logs(file, level(0.2), lambda m: json_line(case, m, "error", "card declined", order=case.id()))
    case.logs(
        file,
        step(151.2, 0, 1),
        lambda m: json_line(case, m, "warn", "slow call", host="api.taxes.example", ms=case.id() // 9),
    )
    case.logs(file, step(154, 0, 5), lambda m: json_line(case, m, "error", "no free worker", waited_ms=8000))
    case.logs("logs/invoices.log", level(1), lambda m: text_line(case, m, f"INFO invoice {case.id()} queued"))
    case.logs(
        "logs/invoices.log",
        step(151.5, 0, 0.3),
        lambda m: text_line(case, m, "WARN api.taxes.example answered 503, will retry"),
    )
    case.finish(
        "2026-04-21 14:40 UTC: over 20% of checkouts fail.",
        "`checkout` uses `cart`, `orders-db` and another company's `tax-api`, which `invoices` uses too.",
        ["checkout", "cart", "orders-db", "tax-api", "invoices"],
        {"cause": "none", "first_failing": "tax-api", "onset": case.time(151), "minutes": 2, "decoy": decoy},
    )


def quiet_flag() -> None:
    case = Incident("quiet-flag", "2026-05-06T07:00", 180)
    case.deploy(30, "search", case.commit(-40, "Add synonyms for shoes", "search/synonyms.txt", "+trainers, sneakers"))
    decoy = case.commit(
        95, "Add an index hint to the feed query", "feed/queries.sql", "-FROM posts\n+FROM posts /* by_author */"
    )
    case.deploy(131, "feed", decoy)
    case.metrics(
        "metrics-long.csv",
        {
            "feed/requests_per_s": (level(140), 0.05),
            "feed/p99_ms": (ramp(127, 138, 180, 2900), 0.07),
            "feed/error_pct": (step(136, 0.1, 9), 0.2),
            "profiles/requests_per_s": (level(55), 0.06),
            "profiles/queries_per_request": (step(124, 3, 41), 0.04),
            "db/cpu_pct": (ramp(124.5, 129, 32, 97), 0.02),
            "search/p99_ms": (level(75), 0.1),
        },
    )
    file = "logs/profiles.log"
    case.logs(file, level(4), lambda m: logfmt_line(case, m, "info", "served profile", f"user={case.id()}"))
    case.logs(file, level(0.5), lambda m: logfmt_line(case, m, "info", "settings polled", "changes=0"))
    case.log(file, 41.3, logfmt_line(case, 41.3, "info", "now serving variant", "key=round_avatars variant=on"))
    case.log(file, 123.7, logfmt_line(case, 123.7, "info", "now serving variant", "key=mutual_friends variant=on"))
    case.logs(
        "logs/feed.log", level(2), lambda m: logfmt_line(case, m, "info", "built feed", f"posts={case.id() % 40}")
    )
    case.logs(
        "logs/feed.log",
        step(136, 0, 6),
        lambda m: logfmt_line(case, m, "error", "query cancelled", "query=feed_page after=3s"),
    )
    case.finish(
        "2026-05-06 09:21 UTC: `feed` answers slowly, and over 5% of its requests fail.",
        "`feed`, `profiles` and `search` share `db`.",
        ["feed", "profiles", "search", "db"],
        {"cause": "mutual_friends", "first_failing": "profiles", "onset": case.time(124), "minutes": 2, "decoy": decoy},
    )


def expired_certificate() -> None:
    case = Incident("expired-certificate", "2026-06-30T21:30", 200)
    decoy = case.commit(
        100,
        "Drop TLS 1.1 at the gateway",
        "gateway/tls.conf",
        "-ssl_protocols TLSv1.1 TLSv1.2 TLSv1.3;\n+ssl_protocols TLSv1.2 TLSv1.3;",
    )
    case.deploy(143, "gateway", decoy)
    case.deploy(
        60, "ledger", case.commit(10, "Batch the nightly export", "ledger/export.rb", "-each do\n+find_each do")
    )
    case.metrics(
        "metrics.csv",
        {
            "gateway/error_pct": (ramp(153, 168, 0.2, 48), 0.08),
            "gateway/requests_per_s": (level(80), 0.07),
            "gateway/handshakes_per_s": (level(12), 0.1),
            "wallet/open_ledger_connections": (ramp(150, 166, 40, 1), 0.02),
            "wallet/cpu_pct": (level(22), 0.1),
            "ledger/requests_per_s": (ramp(152, 167, 60, 1), 0.05),
            "ledger/cpu_pct": (ramp(152, 167, 30, 4), 0.08),
        },
    )
    stamp = "%Y-%m-%dT%H:%M:%S.%L000000Z"
    case.logs(
        "logs/wallet.log",
        ramp(153, 168, 3, 1),
        lambda m: f"{case.time(m, stamp)} INFO balance read for account {case.id()}",
    )
    case.log(
        "logs/wallet.log",
        150.1,
        f"{case.time(150.1, stamp)} WARN dial ledger:8443: remote error: tls: handshake aborted",
    )
    case.logs(
        "logs/wallet.log",
        step(150.2, 0, 0.4),
        lambda m: (
            f"{case.time(m, stamp)} WARN dial ledger:8443: x509: certificate of CN=ledger is not valid after 2026-06-30T23:59:59Z"
        ),
    )
    case.logs(
        "logs/wallet.log",
        ramp(153, 168, 0, 5),
        lambda m: f"{case.time(m, stamp)} ERROR transfer {case.id()} failed: no connection in pool",
    )
    case.logs("logs/gateway.log.gz", level(4), lambda m: access_line(case, m, "GET /balance", 200, case.near(0.05)))
    case.logs(
        "logs/gateway.log.gz",
        ramp(153, 168, 0, 6),
        lambda m: access_line(case, m, "POST /transfers", 503, case.near(0.05)),
    )
    case.finish(
        "2026-07-01 00:14 UTC: over 25% of the requests at `gateway` fail.",
        "`gateway` passes requests to `wallet`, which calls `ledger`.",
        ["gateway", "wallet", "ledger"],
        {"cause": "none", "first_failing": "ledger", "onset": case.time(150), "minutes": 2, "decoy": decoy},
    )


def two_deploys() -> None:
    case = Incident("two-deploys", "2026-08-18T13:00", 160)
    wording = case.commit(
        30, "Reword the lockout message", "sessions/messages.yml", "-locked: Account locked\n+locked: Try again later"
    )
    cause = case.commit(
        44,
        "Use the shared duration helper",
        "sessions/cache.js",
        "-  await cache.set(key, user, { seconds: 900 });\n+  await cache.set(key, user, { seconds: millis(900).toSeconds() });",
    )
    case.deploy(101, "sessions", wording, cause)
    decoy = case.commit(
        70, "Retry failed sign-in checks once", "storefront/auth.js", "-const ATTEMPTS = 1;\n+const ATTEMPTS = 2;"
    )
    case.deploy(114, "storefront", decoy)
    case.metrics(
        "prometheus.json",
        {
            "storefront/error_pct": (step(115, 0.2, 18), 0.15),
            "storefront/requests_per_s": (level(220), 0.04),
            "storefront/p99_ms": (ramp(109, 116, 210, 3100), 0.08),
            "sessions/cache_hit_pct": (ramp(101, 116, 97, 4), 0.004),
            "sessions/cpu_pct": (level(28), 0.1),
            "directory/queries_per_s": (ramp(102, 116, 8, 210), 0.06),
            "directory/p99_ms": (ramp(109, 116, 25, 2800), 0.1),
            "cache/memory_mb": (ramp(102, 116, 800, 60), 0.01),
        },
    )
    case.logs(
        "logs/storefront.jsonl",
        level(3),
        lambda m: json_line(case, m, "info", "page served", status=200, path=f"/p/{case.id()}"),
    )
    case.logs(
        "logs/storefront.jsonl",
        step(115, 0, 6),
        lambda m: json_line(case, m, "error", "sign-in check failed after retry", status=500),
    )
    syslog = "%b %d %H:%M:%S"
    case.logs(
        "logs/directory.log", level(1), lambda m: f"{case.time(m, syslog)} dir1 slapd[412]: conn={case.id()} closed"
    )
    case.logs(
        "logs/directory.log",
        step(112, 0, 1),
        lambda m: f"{case.time(m, syslog)} dir1 slapd[412]: conn={case.id()} deferring operation: too many executing",
    )
    case.finish(
        "2026-08-18 14:59 UTC: over 10% of the pages of `storefront` fail.",
        "`storefront` checks each visitor with `sessions`, which looks in `cache` and then in `directory`.",
        ["storefront", "sessions", "cache", "directory"],
        {"cause": cause, "first_failing": "sessions", "onset": case.time(102), "minutes": 3, "decoy": decoy},
    )


def shifted_clock() -> None:
    case = Incident("shifted-clock", "2026-09-02T08:00", 300)
    cause = case.commit(
        -900,
        "Clean up after the archive move",
        "db/migrations/0212_cleanup.sql",
        "+DROP TABLE shipments_archive;\n+DROP INDEX shipments_by_tracking_code;",
    )
    case.deploy(62, "labels", case.commit(20, "Print the depot on labels", "labels/layout.py", "+line(shipment.depot)"))
    decoy = case.commit(200, "Raise the connection pool to 60", "tracking/config.toml", "-pool = 40\n+pool = 60")
    case.deploy(243, "tracking", decoy)
    case.metrics(
        "metrics.csv",
        {
            "tracking/p99_ms": (ramp(240, 247, 90, 4900), 0.07),
            "tracking/error_pct": (step(246, 0.1, 22), 0.15),
            "tracking/requests_per_s": (level(65), 0.06),
            "labels/p99_ms": (step(245, 140, 900), 0.1),
            "db/cpu_pct": (ramp(237, 241, 21, 98), 0.015),
            "db/disk_used_pct": (step(238, 71, 58), 0.001),
        },
    )

    def db_line(minute: float, text: str) -> str:
        return f"{case.time(minute, '%Y-%m-%d %H:%M:%S.%L', -4)} EDT [{case.id() // 10}] {text}"

    file = "logs/postgresql.log"
    case.logs(file, level(0.2), lambda m: db_line(m, "LOG:  checkpoint starting: time"))
    case.logs(file, level(1), lambda m: db_line(m, "LOG:  connection authorized: user=tracking database=parcels"))
    case.log(file, 237.4, db_line(237.4, "LOG:  statement: INSERT INTO schema_versions VALUES ('0212_cleanup')"))
    slow = "ms  statement: SELECT * FROM shipments WHERE tracking_code = $1"
    case.logs(file, step(237.6, 0, 4), lambda m: db_line(m, f"LOG:  duration: {case.near(2400):.1f} {slow}"))
    case.logs("logs/tracking.log", level(2), lambda m: text_line(case, m, f"INFO looked up parcel {case.id()}"))
    case.log("logs/tracking.log", 243.3, text_line(case, 243.3, "INFO started with a pool of 60"))
    case.logs(
        "logs/tracking.log",
        step(246, 0, 5),
        lambda m: text_line(case, m, "ERROR pool exhausted: 60 of 60 connections in use"),
    )
    case.finish(
        "2026-09-02 12:10 UTC: over 15% of the requests at `tracking` fail.",
        "`tracking` and `labels` share `db`. A scheduled job applies the migrations that have been merged.",
        ["tracking", "labels", "db"],
        {"cause": cause, "first_failing": "db", "onset": case.time(237.5), "minutes": 2, "decoy": decoy},
    )


for write in (slow_leak, slow_provider, quiet_flag, expired_certificate, two_deploys, shifted_clock):
    write()
