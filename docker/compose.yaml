# A whole fleet on one machine. docker/up makes the secrets, in .env beside this file, and starts it.
name: mayfly

x-settings: &settings
  MAYFLY_SECRETS_KEY: ${FLEET_SECRETS_KEY:?run docker/up}
  MAYFLY_METRICS_KEY: ${FLEET_METRICS_KEY:?run docker/up}
  MAYFLY_KAFKA_BROKERS: kafka:9092
  MAYFLY_KAFKA_SASL: plain
  MAYFLY_KAFKA_USER: mayfly
  MAYFLY_KAFKA_PASSWORD: ${FLEET_KAFKA_PASSWORD:?run docker/up}
  MAYFLY_REDIS_URL: redis://:${FLEET_REDIS_PASSWORD:?run docker/up}@redis:6379
  MAYFLY_S3_ENDPOINT: http://s3:3900
  MAYFLY_S3_ACCESS_KEY: ${FLEET_S3_ACCESS_KEY:?run docker/up}
  MAYFLY_S3_SECRET_KEY: ${FLEET_S3_SECRET_KEY:?run docker/up}

x-server: &server
  restart: unless-stopped
  logging: {driver: json-file, options: {max-size: 20m, max-file: "5"}}

x-role: &role
  <<: *server
  read_only: true
  tmpfs: [/tmp]
  # This also stops a worker before the services that it reports to.
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
    s3-setup: {condition: service_completed_successfully}

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

services:
  dispatcher:
    <<: *role
    build: {<<: *build, target: dispatcher}
    environment:
      <<: *settings
      MAYFLY_API_KEY: ${FLEET_API_KEY:?run docker/up}
    ports: ["127.0.0.1:${FLEET_PORT:-7700}:7700"]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  worker:
    <<: *role
    build: {<<: *build, target: worker}
    environment:
      <<: *settings
      MAYFLY_WORKER_DRAIN: 1m
    # The drain, and time to save live sandboxes.
    stop_grace_period: 3m
    privileged: true
    scale: ${FLEET_WORKERS:-1}
    mem_limit: ${FLEET_WORKER_MEMORY:-4g}
    volumes:
      # Caches. It has no name, so that each worker gets its own.
      - /var/lib/mayfly
      # Locks, by which a machine's workers give each sandbox ids of its own.
      - ${FLEET_SLOTS:-slots}:/run/mayfly

  kafka:
    <<: *server
    image: docker.io/apache/kafka:4.3.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9094
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: LOCAL
      # Only FLEET can be reached from outside the container, and it asks for the password.
      KAFKA_LISTENERS: FLEET://:9092,LOCAL://127.0.0.1:9093,CONTROLLER://127.0.0.1:9094
      KAFKA_ADVERTISED_LISTENERS: FLEET://kafka:9092,LOCAL://127.0.0.1:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: FLEET:SASL_PLAINTEXT,LOCAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LISTENER_NAME_FLEET_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_LISTENER_NAME_FLEET_PLAIN_SASL_JAAS_CONFIG: >-
        org.apache.kafka.common.security.plain.PlainLoginModule required
        user_mayfly="${FLEET_KAFKA_PASSWORD}";
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica, what is acknowledged has to be on the disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes: [kafka:/var/lib/kafka/data]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9093"]
      interval: 5s
      start_period: 5m

  redis:
    <<: *server
    image: docker.io/library/redis:8
    command: >-
      redis-server --requirepass ${FLEET_REDIS_PASSWORD} --appendonly yes --save ""
      --maxmemory ${FLEET_REDIS_MEMORY:-1gb} --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${FLEET_REDIS_PASSWORD}
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  s3:
    <<: *server
    image: docker.io/dxflrs/garage:v2.2.0
    command: [/garage, server]
    environment:
      GARAGE_CONFIG_FILE: /etc/garage.toml
      GARAGE_RPC_SECRET: ${FLEET_S3_RPC_SECRET:?run docker/up}
      GARAGE_ADMIN_TOKEN: ${FLEET_S3_ADMIN_TOKEN:?run docker/up}
      RUST_LOG: warn
    volumes:
      - ./garage.toml:/etc/garage.toml:ro,z
      - s3:/var/lib/garage

  # Garage's image has no shell, and the dispatcher's has one and curl.
  s3-setup:
    build: {<<: *build, target: dispatcher}
    user: root
    entrypoint: [sh, /garage-setup.sh]
    environment:
      ADMIN_TOKEN: ${FLEET_S3_ADMIN_TOKEN}
      ACCESS_KEY: ${FLEET_S3_ACCESS_KEY}
      SECRET_KEY: ${FLEET_S3_SECRET_KEY}
    volumes: ["./garage-setup.sh:/garage-setup.sh:ro,z"]
    healthcheck: {disable: true}
    depends_on: [s3]

volumes:
  kafka:
  redis:
  s3:
  slots: {name: mayfly-slots}
