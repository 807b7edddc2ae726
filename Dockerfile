# One image for every service in docker-compose.yml. By default it has Debian's PyTorch, which is
# for the CPU alone. With --build-arg TORCH=cuda it has pip's, and is much larger.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl nginx-light python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv --system-site-packages /opt/fpin
ENV PATH=/opt/fpin/bin:/usr/sbin:/usr/bin

# The list alone, so that no other edit installs everything again.
FROM system AS requirements
COPY pyproject.toml .
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb')); \
extras = p['project']['optional-dependencies']; \
print(*p['project']['dependencies'], *extras['encoders'], *extras['plots'], \
*p['build-system']['requires'], sep='\n')" > /requirements.txt

FROM system
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 fpin \
    && install --directory --owner fpin /federation/link /federation/runs \
        /federation/node-a /federation/node-b /federation/node-c /federation/node-d
WORKDIR /app

ARG TORCH=cpu
RUN test "$TORCH" = cuda || { apt-get update \
    && apt-get install --yes --no-install-recommends python3-torch python3-torchvision \
    && rm -rf /var/lib/apt/lists/*; }
COPY --from=requirements /requirements.txt /opt/fpin/
RUN pip install --no-cache-dir --requirement /opt/fpin/requirements.txt

COPY . .
RUN pip install --no-cache-dir --no-deps --no-build-isolation .
USER fpin

CMD ["fpin", "--help"]
