# Give the nodes a GPU: docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
# A node's device is `auto`, so it trains on a GPU if it sees one.

x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  prepare:
    build: {context: ., args: {TORCH: cuda}}
  node-a: *gpu
  node-b: *gpu
  node-c: *gpu
  node-d: *gpu
