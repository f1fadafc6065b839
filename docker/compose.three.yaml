# Three clusters of one node each, for voted jobs. Their pages are on ports 8088 to 8090.
#
#   docker compose -f docker/compose.three.yaml up --wait
#   docker compose -f docker/compose.three.yaml run --rm tests
name: newt-yarn-three

services:
  cluster:
    extends: { file: compose.yaml, service: cluster }
    command: ["--clouds", "3", "--nodes", "1"]
    ports:
      - "127.0.0.1:8089-8090:8089-8090"

  tests:
    extends: { file: compose.yaml, service: tests }
    command: [tests/yarn/test_voting.py]

volumes:
  cluster:
  tmp:
