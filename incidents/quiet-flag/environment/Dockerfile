FROM python:3.12-slim
WORKDIR /workdir
COPY data/ /workdir/data/
