# One YARN and HDFS cluster of two nodes.
#
#   docker compose -f docker/compose.yaml up --wait        then YARN's page is at http://localhost:8088
#   docker compose -f docker/compose.yaml exec cluster newt doctor --on /cluster/mini/clusters.yaml
#   docker compose -f docker/compose.yaml run --rm tests
name: newt-yarn

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile
  volumes:
    - cluster:/cluster
    - tmp:/tmp # Tests and their jobs signal to each other through files.

services:
  cluster:
    <<: *image
    command: ["--nodes", "2"]
    init: true
    shm_size: 1gb # for MPI
    ports:
      - "127.0.0.1:8088:8088" # Never publish it more widely: whoever reaches it can run code.
    healthcheck:
      test: ["CMD", "test", "-e", "/cluster/ready"]
      interval: 2s
      start_period: 5m

  tests:
    <<: *image
    profiles: [tests]
    entrypoint: [pytest]
    environment:
      NEWT_TEST_MINICLUSTER: /cluster/mini
    # The tests reach the daemons on loopback, and inject faults with signals.
    network_mode: service:cluster
    pid: service:cluster
    shm_size: 1gb
    depends_on:
      cluster:
        condition: service_healthy

volumes:
  cluster:
  tmp:
