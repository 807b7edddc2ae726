# One image for every service in docker-compose.yml.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends nginx-light curl \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY . .
RUN pip install --no-cache-dir .

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 fpin \
    && install --directory --owner fpin /federation/link /federation/runs \
        /federation/node-a /federation/node-b /federation/node-c /federation/node-d
USER fpin

CMD ["fpin", "--help"]
