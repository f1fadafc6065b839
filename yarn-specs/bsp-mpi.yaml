# A BSP job whose ranks talk over MPI. From the top of the repository:
#
#   newt pack                                      # add --with-python if the nodes lack your Python
#   export SKEIN_CONFIG=$(mktemp -d)               # or Skein gives the containers your own key
#   skein application submit yarn-specs/bsp-mpi.yaml
#   newt attach .newt/jobs/APPLICATION_ID --on yarn   # optional: the job needs no client
#
# The environment brings MPI along, and needs no mpiexec or ssh. MPI's own traffic is neither
# authenticated nor encrypted.

name: heat-mpi
queue: default                    # EDIT if you submit to another queue
tags: [newt-yarn]
max_attempts: 2                   # a second master goes on from what the first has stored
acls:
  enable: true                    # the job's page is for the account that containers run as, which is usually you
  ui_users: []                    # EDIT to share it; on the mini-cluster with --kerberos, add newt

master:
  resources: {memory: 1 GiB, vcores: 1}     # Skein's JVM, the master, and first the job's set-up
  env:                            # lets Skein serve the job's page on Java 17
    JAVA_TOOL_OPTIONS: -XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.util=ALL-UNNAMED
  files:
    environment: ../environment.tar.gz      # paths start from this file; hdfs:// URLs work too
    heat.py: ../examples/heat.py            # EDIT: your program, and any modules and input that it needs
  # After `master` comes the command that would run the job on your own machine.
  script: |
    exec environment/bin/python -P -m newt_yarn master \
      run heat.py:Heat --arg size=64 --arg steps=200 --ranks 2 --transport mpi

services:
  worker:                         # the master asks for containers of this name
    instances: 2                  # as many as --ranks, so that they start beside the master
    resources: {memory: 1 GiB, vcores: 1}   # in place of --memory and --cores
    max_restarts: 0               # the master replaces lost containers itself,
    allow_failures: true          # and losing one must not end the application
    files:
      environment: ../environment.tar.gz
    script: exec environment/bin/python -P -m newt_yarn worker
