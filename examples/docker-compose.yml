# The shop, running, with its database, its metrics and its alerts. services.toml points Glovebox at them.
name: glovebox-shop

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17-bookworm}
    environment: { POSTGRES_USER: shop, POSTGRES_PASSWORD: example-shop-password }
    ports: ["127.0.0.1:${SHOP_POSTGRES_PORT:-15432}:5432"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]
      interval: 1s
      start_period: 1m

  shop:
    build:
      context: .
      network: ${GLOVEBOX_BUILD_NETWORK:-default}
      args: [DEBIAN_IMAGE]
    depends_on:
      postgres: { condition: service_healthy }
    init: true
    environment:
      DATABASE_URL: postgres://shop:example-shop-password@postgres/shop
      LISTEN: 0.0.0.0:8000
    ports: ["127.0.0.1:18000:8000"]

  # These two are on the machine's own network, so that they reach a Glovebox that listens only on loopback.
  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.53.0}
    network_mode: host
    command:
      - --config.file=/example/prometheus.yml
      - --web.listen-address=127.0.0.1:${SHOP_PROMETHEUS_PORT:-19090}
    volumes: ["./prometheus.yml:/example/prometheus.yml:ro", "./rules.yml:/example/rules.yml:ro"]

  alertmanager:
    image: ${ALERTMANAGER_IMAGE:-prom/alertmanager:v0.27.0}
    network_mode: host
    command: [--config.file=/example/alertmanager.yml, "--web.listen-address=127.0.0.1:19093", --cluster.listen-address=]
    volumes: ["./alertmanager.yml:/example/alertmanager.yml:ro"]
