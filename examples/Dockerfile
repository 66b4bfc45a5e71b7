ARG DEBIAN_IMAGE=debian:bookworm-slim
FROM $DEBIAN_IMAGE
RUN apt-get update && apt-get install -y --no-install-recommends python3-psycopg && rm -rf /var/lib/apt/lists/*
COPY shop /shop
USER nobody
CMD ["python3", "/shop/service.py"]
