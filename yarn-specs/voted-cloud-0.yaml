# Cloud 0 of a voted word count, the first of two active clouds.
#
# The clouds must not be trusted with each other's keys, so a client makes those and stages the job.
# With three clusters in clusters.yaml, from the top of the repository:
#
#   newt pack
#   newt spec wordcount books counts --on clusters.yaml --job-dir hdfs:///user/YOU/voted \
#       --environment environment.tar.gz >/dev/null
#   HADOOP_CONF_DIR=FIRST  skein application submit yarn-specs/voted-cloud-0.yaml
#   HADOOP_CONF_DIR=SECOND skein application submit yarn-specs/voted-cloud-1.yaml
#   HADOOP_CONF_DIR=THIRD  skein application submit yarn-specs/voted-cloud-2.yaml
#   newt attach hdfs:///user/YOU/voted --on clusters.yaml
#
# `newt attach` introduces the masters to each other, checks the certificates and fetches the output.
# The specs that `newt spec` prints need no edits. These show what matters in them.

name: voted-wordcount-0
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
