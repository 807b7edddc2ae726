# A whole federation on one machine: docker compose up --build
# `make federation` runs these same commands as plain processes, with other FPIN_ROOT and FPIN_HOST.
#
# The SuperLink's control API has no login, so the SuperLink listens on loopback only, in a network
# namespace that it shares with the proxy and the operator's commands. Nodes reach only the proxy.

x-offline: &offline
  FLWR_TELEMETRY_ENABLED: "0"
  FLWR_DISABLE_UPDATE_CHECK: "1"
  FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION: "1"

x-service: &service
  image: fpin-demo
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-operator: &operator
  <<: *service
  network_mode: service:proxy
  volumes: ["link:/federation/link", "runs:/federation/runs"]
  environment:
    <<: *offline
    FLWR_HOME: ${FPIN_ROOT:-/federation}/link
    FPIN_CACHE: ${FPIN_ROOT:-/federation}/link/cache

x-node: &node
  <<: *service  # a killed node is refused for a minute, so it must be restarted until it gets in
  depends_on:
    proxy: {condition: service_healthy}
    register: {condition: service_completed_successfully}

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 30s

services:
  prepare:
    <<: *service
    build: .
    pull_policy: build
    restart: "no"
    network_mode: none
    environment: *offline
    command: >-
      python -m deploy.prepare ${FPIN_ROOT:-/federation} --address ${FPIN_HOST:-proxy}
      --port ${FPIN_PORT:-9443} --link-port ${FPIN_LINK_PORT:-9400}
    volumes:
      - link:/federation/link
      - node-a:/federation/node-a
      - node-b:/federation/node-b
      - node-c:/federation/node-c
      - node-d:/federation/node-d

  proxy:
    <<: *service
    environment: *offline
    command: nginx -e stderr -p ${FPIN_ROOT:-/federation}/link -c nginx.conf
    volumes: ["link:/federation/link"]
    healthcheck:
      <<: *health
      test: >-
        curl --silent --noproxy 127.0.0.1 --cacert ${FPIN_ROOT:-/federation}/link/ca.crt
        https://127.0.0.1:${FPIN_PORT:-9443}/
    depends_on:
      prepare: {condition: service_completed_successfully}

  link:
    <<: *operator
    command: >-
      flower-superlink --host 127.0.0.1 --port ${FPIN_LINK_PORT:-9400}
      --ssl-ca-certfile ${FPIN_ROOT:-/federation}/link/ca.crt
      --ssl-certfile ${FPIN_ROOT:-/federation}/link/link.crt
      --ssl-keyfile ${FPIN_ROOT:-/federation}/link/link.key
      --database ${FPIN_ROOT:-/federation}/link/link.db
      --enable-supernode-auth --disable-runtime-dependency-installation
    healthcheck:
      <<: *health
      test: >-
        curl --silent --fail --noproxy 127.0.0.1 --cacert ${FPIN_ROOT:-/federation}/link/ca.crt
        https://127.0.0.1:${FPIN_LINK_PORT:-9400}/health
    depends_on:
      proxy: {condition: service_healthy}

  register:
    <<: *operator
    restart: "no"
    command: >-
      sh -ec 'cd "$$FLWR_HOME"; for name in a b c d; do test -e $$name.registered ||
      flwr supernode register $$name.pub fpin --name owner-$$name; touch $$name.registered; done'
    depends_on:
      link: {condition: service_healthy}

  node-a:  # clean labels
    <<: *node
    command: >-
      flower-supernode --superlink ${FPIN_HOST:-proxy}:${FPIN_PORT:-9443} --port ${FPIN_PORT_A:-9401}
      --root-certificates ${FPIN_ROOT:-/federation}/node-a/ca.crt
      --auth-supernode-private-key ${FPIN_ROOT:-/federation}/node-a/node.key
      --node-config 'cost=3.0 data="${FPIN_ROOT:-/federation}/node-a/data.npz"
      state-dir="${FPIN_ROOT:-/federation}/node-a/state"'
    environment:
      <<: *offline
      FLWR_HOME: ${FPIN_ROOT:-/federation}/node-a/flwr
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-a/cache
    volumes: ["node-a:/federation/node-a"]
    healthcheck:
      <<: *health
      test: curl --silent --fail --noproxy 127.0.0.1 http://127.0.0.1:${FPIN_PORT_A:-9401}/health

  node-b:  # 10% wrong labels, and two classes missing
    <<: *node
    command: >-
      flower-supernode --superlink ${FPIN_HOST:-proxy}:${FPIN_PORT:-9443} --port ${FPIN_PORT_B:-9402}
      --root-certificates ${FPIN_ROOT:-/federation}/node-b/ca.crt
      --auth-supernode-private-key ${FPIN_ROOT:-/federation}/node-b/node.key
      --node-config 'cost=2.0 data="${FPIN_ROOT:-/federation}/node-b/data.npz"
      state-dir="${FPIN_ROOT:-/federation}/node-b/state"'
    environment:
      <<: *offline
      FLWR_HOME: ${FPIN_ROOT:-/federation}/node-b/flwr
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-b/cache
    volumes: ["node-b:/federation/node-b"]
    healthcheck:
      <<: *health
      test: curl --silent --fail --noproxy 127.0.0.1 http://127.0.0.1:${FPIN_PORT_B:-9402}/health

  node-c:  # 30% wrong labels
    <<: *node
    command: >-
      flower-supernode --superlink ${FPIN_HOST:-proxy}:${FPIN_PORT:-9443} --port ${FPIN_PORT_C:-9403}
      --root-certificates ${FPIN_ROOT:-/federation}/node-c/ca.crt
      --auth-supernode-private-key ${FPIN_ROOT:-/federation}/node-c/node.key
      --node-config 'cost=0.5 cost-per-sample=0.003 data="${FPIN_ROOT:-/federation}/node-c/data.npz"
      state-dir="${FPIN_ROOT:-/federation}/node-c/state"'
    environment:
      <<: *offline
      FLWR_HOME: ${FPIN_ROOT:-/federation}/node-c/flwr
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-c/cache
    volumes: ["node-c:/federation/node-c"]
    healthcheck:
      <<: *health
      test: curl --silent --fail --noproxy 127.0.0.1 http://127.0.0.1:${FPIN_PORT_C:-9403}/health

  node-d:  # 60% wrong labels
    <<: *node
    command: >-
      flower-supernode --superlink ${FPIN_HOST:-proxy}:${FPIN_PORT:-9443} --port ${FPIN_PORT_D:-9404}
      --root-certificates ${FPIN_ROOT:-/federation}/node-d/ca.crt
      --auth-supernode-private-key ${FPIN_ROOT:-/federation}/node-d/node.key
      --node-config 'cost=1.0 data="${FPIN_ROOT:-/federation}/node-d/data.npz"
      state-dir="${FPIN_ROOT:-/federation}/node-d/state"'
    environment:
      <<: *offline
      FLWR_HOME: ${FPIN_ROOT:-/federation}/node-d/flwr
      FPIN_CACHE: ${FPIN_ROOT:-/federation}/node-d/cache
    volumes: ["node-d:/federation/node-d"]
    healthcheck:
      <<: *health
      test: curl --silent --fail --noproxy 127.0.0.1 http://127.0.0.1:${FPIN_PORT_D:-9404}/health

  operator:
    <<: *operator
    restart: "no"
    command: >-
      sh -c 'if test -e "$$0/settings.toml"; then exec fpin resume "$$0" --link fpin; fi;
      exec fpin run deploy/demo.toml --set test-data="$$FLWR_HOME/test.npz" --out "$$0" --link fpin'
      ${FPIN_ROOT:-/federation}/runs/demo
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
