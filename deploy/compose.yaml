# A broker, a generated shop's clicks, the stage, Prometheus and Alertmanager, to try on one machine.
# From the repository's root: docker compose -f deploy/compose.yaml up --build
name: streamminer

x-streamminer: &streamminer
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:3.8.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topic:
    <<: *streamminer
    # An empty feed creates the topic.
    command: [streamminer, feed, /dev/null, --format, jsonl, --brokers, "kafka:19092", --topic, clicks]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}

  shop:
    <<: *streamminer
    command:
      - sh
      - -c
      - >-
        streamminer demo --events --live |
        streamminer feed - --format jsonl --brokers kafka:19092 --topic clicks
    init: true
    depends_on:
      topic: {condition: service_completed_successfully}

  stage:
    <<: *streamminer
    command: [streamminer, run]
    environment:
      STREAMMINER_BROKERS: kafka:19092
      STREAMMINER_TOPIC: clicks
      STREAMMINER_OUTPUT_TOPIC: rules
      STREAMMINER_ALERT_TOPIC: rule-alerts
      STREAMMINER_SESSION: visitor
      STREAMMINER_ITEM: page
      STREAMMINER_TIME: time
      STREAMMINER_SEGMENT: browser
      # Short, so that the first rules come within minutes. A real site would keep the 30m.
      STREAMMINER_SESSION_GAP: 2m
      STREAMMINER_GRACE: 5s
      STREAMMINER_WINDOW: 1h
      STREAMMINER_EVERY: 30s
      STREAMMINER_MIN_SUPPORT: 1%
      STREAMMINER_MIN_COUNT: 3
      STREAMMINER_WARMUP: 0
      STREAMMINER_METRICS_HOST: 0.0.0.0
      STREAMMINER_METRICS_PORT: 9464
      STREAMMINER_SERVE: 0.0.0.0:8765
    ports: ["127.0.0.1:8765:8765"]
    stop_grace_period: 30s
    depends_on:
      topic: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --cluster.listen-address=]
    volumes: ["./alertmanager:/etc/alertmanager:ro"]
    ports: ["127.0.0.1:9093:9093"]
