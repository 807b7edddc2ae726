# A whole federation on one machine: docker compose up --build
# `make federation` runs these same commands as plain processes, with other FPIN_ROOT and FPIN_HOST.
#
# The SuperLink listens on loopback, and answers only its own user. `fpin link` runs it and the
# proxy in one container, and the operator's command joins that container's network.

x-service: &service
  image: fpin-demo
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-operator: &operator
  <<: *service
  volumes: ["link:/federation/link", "runs:/federation/runs"]
  environment:
    FPIN_CACHE: ${FPIN_ROOT:-/federation}/link/cache

x-node: &node
  <<: *service
  depends_on:
    link: {condition: service_healthy}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

services:
  prepare:
    <<: *service
    build: .
    pull_policy: build
    restart: "no"
    network_mode: none
    environment:
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/link/cache
    command: >-
      python -m deploy.prepare ${FPIN_ROOT:-/federation} --address ${FPIN_HOST:-proxy}
      --port ${FPIN_PORT:-9443} --link-port ${FPIN_LINK_PORT:-9400}
    volumes:
      - link:/federation/link
      - node-a:/federation/node-a
      - node-b:/federation/node-b
      - node-c:/federation/node-c
      - node-d:/federation/node-d

  link:
    <<: *operator
    command: fpin link ${FPIN_ROOT:-/federation}/link
    networks:
      default: {aliases: [proxy]}  # the name in its certificate
    healthcheck:
      <<: *health  # through the proxy: 405 is the SuperLink's own answer, and 502 would be nginx's
      test: >-
        sh -c 'curl --silent --head --noproxy 127.0.0.1 --cacert "$$0" "$$1" | grep -q "^HTTP.* 405"'
        ${FPIN_ROOT:-/federation}/link/ca.crt
        https://127.0.0.1:${FPIN_PORT:-9443}/v1/fleet/pull-messages
    depends_on:
      prepare: {condition: service_completed_successfully}

  node-a:  # clean labels
    <<: *node
    command: >-
      fpin node ${FPIN_ROOT:-/federation}/node-a/invitation.toml
      ${FPIN_ROOT:-/federation}/node-a/owner-a.toml
    environment:
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-a/cache
    volumes: ["node-a:/federation/node-a"]
    healthcheck:
      <<: *health
      test: grep -q Connected ${FPIN_ROOT:-/federation}/node-a/state/connection.json

  node-b:  # 10% wrong labels, and two classes missing
    <<: *node
    command: >-
      fpin node ${FPIN_ROOT:-/federation}/node-b/invitation.toml
      ${FPIN_ROOT:-/federation}/node-b/owner-b.toml
    environment:
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-b/cache
    volumes: ["node-b:/federation/node-b"]
    healthcheck:
      <<: *health
      test: grep -q Connected ${FPIN_ROOT:-/federation}/node-b/state/connection.json

  node-c:  # 30% wrong labels
    <<: *node
    command: >-
      fpin node ${FPIN_ROOT:-/federation}/node-c/invitation.toml
      ${FPIN_ROOT:-/federation}/node-c/owner-c.toml
    environment:
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-c/cache
    volumes: ["node-c:/federation/node-c"]
    healthcheck:
      <<: *health
      test: grep -q Connected ${FPIN_ROOT:-/federation}/node-c/state/connection.json

  node-d:  # 60% wrong labels
    <<: *node
    command: >-
      fpin node ${FPIN_ROOT:-/federation}/node-d/invitation.toml
      ${FPIN_ROOT:-/federation}/node-d/owner-d.toml
    environment:
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-d/cache
    volumes: ["node-d:/federation/node-d"]
    healthcheck:
      <<: *health
      test: grep -q Connected ${FPIN_ROOT:-/federation}/node-d/state/connection.json

  operator:
    <<: *operator
    restart: "no"
    network_mode: service:link
    command: >-
      sh -c 'if test -e "$$0/settings.toml"; then exec fpin resume "$$0" --link "$$1"; fi;
      exec fpin run deploy/demo.toml --set test-data="$$1/test.npz" --out "$$0" --link "$$1"'
      ${FPIN_ROOT:-/federation}/runs/demo ${FPIN_ROOT:-/federation}/link
    depends_on:
      node-a: {condition: service_healthy}
      node-b: {condition: service_healthy}
      node-c: {condition: service_healthy}
      node-d: {condition: service_healthy}

volumes:
  link:
  runs:
  node-a:
  node-b:
  node-c:
  node-d:
