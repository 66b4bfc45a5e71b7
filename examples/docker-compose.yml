# The shop, running, with its database and its metrics. services.toml points Glovebox at them.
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

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.53.0}
    ports: ["127.0.0.1:${SHOP_PROMETHEUS_PORT:-19090}:9090"]
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro"]
