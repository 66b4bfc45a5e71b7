# `docker compose up` is all it takes. Settings go in `.env`; docs/self-hosting.md explains them.
name: glovebox

x-build: &build
  context: .
  network: ${GLOVEBOX_BUILD_NETWORK:-default}
  args:
    - RUST_IMAGE
    - DEBIAN_IMAGE
    - POSTGRES_IMAGE
    - SANDBOX_PACKAGES

services:
  secrets:
    build: { <<: *build, target: server }
    entrypoint: make-secrets
    user: root
    cap_drop: [ALL]
    network_mode: none
    working_dir: /
    volumes:
      - database-secret:/secrets/database
      - sandbox-secret:/secrets/sandbox

  postgres:
    build: { <<: *build, target: postgres }
    restart: unless-stopped
    depends_on:
      secrets: { condition: service_completed_successfully }
    environment:
      POSTGRES_USER: glovebox
      POSTGRES_PASSWORD_FILE: /secrets/database/password
    networks: [database]
    volumes:
      - database:/var/lib/postgresql/data
      - database-secret:/secrets/database:ro
    healthcheck:
      # Over TCP, because the first start runs a passing server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, glovebox]
      interval: 3s
      start_period: 2m

  sandbox-host:
    build: { <<: *build, target: sandbox-host }
    command: ${SANDBOX_FLAGS:-}
    restart: unless-stopped
    depends_on:
      secrets: { condition: service_completed_successfully }
    cap_drop: [ALL]
    cap_add:
      - SYS_ADMIN # namespaces and mounts
      - SYS_CHROOT # entering them
      - NET_ADMIN # each sandbox's loopback
      - NET_BIND_SERVICE # the gateway's ports 53, 80 and 443 there
      - SETUID # mapping the sandboxes' ids
      - SETGID
      - CHOWN # their files, which those ids own
      - DAC_OVERRIDE
      - FOWNER
      - FSETID
      - KILL # their commands
    # The default profiles forbid namespaces and mounts. Each command gets a seccomp filter of its own.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined, no-new-privileges]
    networks: [sandboxes]
    extra_hosts: [host.docker.internal:host-gateway]
    volumes:
      - sandboxes:/data
      - sandbox-secret:/secrets/sandbox:ro
    healthcheck:
      test: [CMD, curl, --silent, --output, /dev/null, http://127.0.0.1:8081/]
      interval: 3s
      start_period: 10m

  server:
    build: { <<: *build, target: server }
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
      sandbox-host: { condition: service_healthy }
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 40s
    env_file:
      - { path: .env, required: false }
    environment:
      GLOVEBOX_CONFIG_DIR: /config
      GLOVEBOX_SOURCES_DIR: /sources
      GLOVEBOX_PUBLIC_URL: ${GLOVEBOX_PUBLIC_URL:-http://127.0.0.1:${GLOVEBOX_PORT:-8080}}
      GLOVEBOX_DATABASE_URL_FILE: /secrets/database/url
      GLOVEBOX_SANDBOX_URL: http://sandbox-host:8081
      GLOVEBOX_SANDBOX_TOKEN_FILE: /secrets/sandbox/token
    ports: ["${GLOVEBOX_BIND:-127.0.0.1}:${GLOVEBOX_PORT:-8080}:8080"]
    networks: [database, sandboxes]
    extra_hosts: [host.docker.internal:host-gateway]
    volumes:
      - data:/data
      - database-secret:/secrets/database:ro
      - sandbox-secret:/secrets/sandbox:ro
      - ${GLOVEBOX_CONFIG_DIR:-./config}:/config:ro
      - ${GLOVEBOX_SOURCES_DIR:-./sources}:/sources:ro
    healthcheck:
      test: [CMD, curl, --silent, --fail, --noproxy, "*", --output, /dev/null, http://127.0.0.1:8080/readyz]
      interval: 3s
      start_period: 2m

networks:
  database: { internal: true }
  sandboxes:

volumes:
  data:
  database:
  sandboxes:
  database-secret:
  sandbox-secret:
