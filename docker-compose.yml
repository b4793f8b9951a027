# The whole pipeline on one machine, with simulated data. See docs/deploy.md.
name: churnwatch

x-churnwatch: &churnwatch
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    CHURNWATCH_BROKER: kafka:9092
    CHURNWATCH_REDIS: redis://redis:6379
    CHURNWATCH_CLOCK: event # simulated days lie in the past; remove this for a live feed
    CHURNWATCH_DESK__TOKEN: # passed on from your shell or .env

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9094"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,HOST://:9094
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 15s
      timeout: 15s
      start_period: 1m

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 1m

  train:
    <<: *churnwatch
    build: { context: ., dockerfile: deploy/Dockerfile, target: tools }
    volumes: ["models:/models", "history:/history"]
    command:
      - sh
      - -ec
      - |
        [ -d /models/churn ] && [ -d /models/complaint ] && exit
        churnwatch simulate --subscribers 3000 --days 120 --events-per-day 3 --seed 1 --format parquet --out /history/past
        churnwatch train churn /history/past --method xgboost --out /models/churn
        churnwatch train complaint /history/past/tickets.parquet --out /models/complaint

  worker:
    <<: *churnwatch
    build: { context: ., dockerfile: deploy/Dockerfile, target: worker }
    restart: unless-stopped
    deploy: { replicas: 2 }
    ports: ["127.0.0.1::8080"] # `docker compose port worker 8080` shows which
    volumes: ["models:/models:ro"]
    stop_grace_period: 1m
    depends_on:
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }
      train: { condition: service_completed_successfully }

  feed:
    <<: *churnwatch
    build: { context: ., dockerfile: deploy/Dockerfile, target: tools }
    volumes: ["history:/history"]
    command:
      - sh
      - -ec
      - |
        [ -f /history/fed ] && exit
        churnwatch simulate --subscribers 1200 --days 90 --events-per-day 3 --seed 2 --out /history/live
        churnwatch ingest /history/live
        touch /history/fed
    depends_on:
      worker: { condition: service_healthy }

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/churnwatch.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/churnwatch.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/churnwatch.json:ro

volumes:
  kafka:
  redis:
  models:
  history:
