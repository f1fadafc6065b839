# Cloud 2 of a voted word count, the standby: it takes workers only if the others disagree or fall silent.
# See voted-cloud-0.yaml for the steps, and submit this to that cloud's own cluster.

name: voted-wordcount-2
queue: default                    # EDIT if this cloud has another queue
tags: [newt-yarn]
max_attempts: 2
acls: {enable: true}

master:
  resources: {memory: 768 MiB, vcores: 1}
  env:                            # lets Skein serve the job's page on Java 17
    JAVA_TOOL_OPTIONS: -XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.util=ALL-UNNAMED
  files: &files
    environment: ../environment.tar.gz
    launch.json: hdfs:///user/YOU/voted/launch-1.json     # EDIT: the job directory, the same path in each cloud
  security:                       # this cloud's own; by default Skein would hand out your key
    cert_file: hdfs:///user/YOU/voted/skein.crt           # EDIT
    key_file: hdfs:///user/YOU/voted/skein.pem            # EDIT
  script: exec environment/bin/python -P -m newt_yarn.clusters.supervisor launch.json

services:
  worker:
    instances: 0                  # the master asks for what it needs
    resources: {memory: 2 GiB, vcores: 1}   # as --memory and --cores of `newt spec`
    max_restarts: 0
    allow_failures: true
    files: *files
    script: exec environment/bin/python -P -m newt_yarn.container launch.json
