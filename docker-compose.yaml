# The whole platform on one Docker host: `deploy/make-env && docker compose up --build --wait`.
# docs/operations.md describes it, and what to change for production.
name: heliograph

x-heliograph: &heliograph
  image: heliograph:local
  pull_policy: never
  restart: always # a node that was drained ends with success, and must come back too
  init: true # Spark's driver ends itself by a signal, which a container's first process would ignore

x-settings: &settings
  HELIOGRAPH_HOME: /data
  HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS: kafka-1:9092,kafka-2:9092,kafka-3:9092
  HELIOGRAPH_DATABASE_URL: postgresql://heliograph:${POSTGRES_PASSWORD:?run deploy/make-env}@postgres:5432/heliograph
  HELIOGRAPH_SECRET_KEY: ${HELIOGRAPH_SECRET_KEY:?run deploy/make-env}
  HELIOGRAPH_SPARK_MASTER: spark://spark-master:7077
  HELIOGRAPH_SPARK_CHECKPOINTS: /shared/checkpoints
  # The streaming apps would otherwise take every core, and the report would wait for ever.
  HELIOGRAPH_SPARK_CONF: '{"spark.cores.max": "2", "spark.sql.shuffle.partitions": "2"}'
  HELIOGRAPH_ARCHIVE_PATH: /shared/archive

x-health: &health
  interval: 20s
  timeout: 15s
  retries: 3
  start_period: 5m
  start_interval: 3s

x-stores: &stores
  kafka-1: { condition: service_healthy }
  kafka-2: { condition: service_healthy }
  kafka-3: { condition: service_healthy }
  postgres: { condition: service_healthy }

x-broker: &broker
  <<: *heliograph
  command: [heliograph, broker, --metrics, "0.0.0.0:9404"]
  stop_grace_period: 40s
  healthcheck:
    <<: *health
    test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]

x-broker-settings: &broker-settings
  HELIOGRAPH_HOME: /data
  HELIOGRAPH_BROKER_CLUSTER_ID: heliograph
  HELIOGRAPH_BROKER_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093
  HELIOGRAPH_BROKER_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://0.0.0.0:9093

x-node: &node
  <<: *heliograph
  command: [heliograph, node]
  depends_on: *stores
  stop_grace_period: 40s
  healthcheck:
    <<: *health
    test: [CMD, curl, -fsS, "http://127.0.0.1:2776/readyz"]

x-node-settings: &node-settings
  <<: *settings
  HELIOGRAPH_SMPP_LISTEN: 0.0.0.0:2775
  HELIOGRAPH_HTTP_LISTEN: 0.0.0.0:2776
  # Docker chooses the balancer's address from these ranges. Narrow them before you publish a node's own ports.
  HELIOGRAPH_PROXY_PROTOCOL_FROM: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16

x-airflow-settings: &airflow-settings
  <<: *settings
  HELIOGRAPH_SPARK_LAUNCHER: external
  HELIOGRAPH_AUDIT_NODES: "3"
  HELIOGRAPH_AUDIT_EXPORTERS: http://kafka-1:9404/metrics,http://kafka-2:9404/metrics,http://kafka-3:9404/metrics
  HELIOGRAPH_CANARY_ADDRESS: airflow-scheduler:2854
  HELIOGRAPH_CANARY_LISTEN: 0.0.0.0:2854
  HELIOGRAPH_CANARY_GATEWAY: balancer:2775
  HELIOGRAPH_NOTIFIER: ${HELIOGRAPH_NOTIFIER:-}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: &airflow-database postgresql+psycopg://heliograph:${POSTGRES_PASSWORD}@postgres:5432/airflow
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC: *airflow-database
  HELIOGRAPH_AIRFLOW_DATABASE_URL: *airflow-database
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api-server:8080/execution/
  AIRFLOW__API__HOST: 0.0.0.0
  AIRFLOW__API__PORT: "8080"

# One home for all of Airflow: it holds the generated login and keys, and the tasks' logs.
x-airflow: &airflow
  <<: *heliograph
  environment: *airflow-settings
  volumes: ["airflow:/data", "spark:/shared"]
  depends_on:
    airflow-migrate: { condition: service_completed_successfully }

services:
  kafka-1:
    <<: *broker
    build: . # the image that the other services use too
    pull_policy: build
    environment:
      <<: *broker-settings
      HELIOGRAPH_BROKER_NODE_ID: "1"
      HELIOGRAPH_BROKER_BROKER_RACK: a
      HELIOGRAPH_BROKER_ADVERTISED_LISTENERS: PLAINTEXT://kafka-1:9092,CONTROLLER://kafka-1:9093
    volumes: ["kafka-1:/data"]
  kafka-2:
    <<: *broker
    environment:
      <<: *broker-settings
      HELIOGRAPH_BROKER_NODE_ID: "2"
      HELIOGRAPH_BROKER_BROKER_RACK: b
      HELIOGRAPH_BROKER_ADVERTISED_LISTENERS: PLAINTEXT://kafka-2:9092,CONTROLLER://kafka-2:9093
    volumes: ["kafka-2:/data"]
  kafka-3:
    <<: *broker
    environment:
      <<: *broker-settings
      HELIOGRAPH_BROKER_NODE_ID: "3"
      HELIOGRAPH_BROKER_BROKER_RACK: c
      HELIOGRAPH_BROKER_ADVERTISED_LISTENERS: PLAINTEXT://kafka-3:9092,CONTROLLER://kafka-3:9093
    volumes: ["kafka-3:/data"]

  postgres:
    image: postgres:15
    restart: always
    environment:
      POSTGRES_USER: heliograph
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/airflow-database.sql:/docker-entrypoint-initdb.d/airflow-database.sql:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1]

  node-1:
    <<: *node
    environment: { <<: *node-settings, HELIOGRAPH_NODE_ID: node-1 }
    hostname: node-1
  node-2:
    <<: *node
    environment: { <<: *node-settings, HELIOGRAPH_NODE_ID: node-2 }
    hostname: node-2
  node-3:
    <<: *node
    environment: { <<: *node-settings, HELIOGRAPH_NODE_ID: node-3 }
    hostname: node-3

  balancer:
    image: haproxy:2.8-alpine
    restart: always
    command: [haproxy, -f, /usr/local/etc/haproxy/haproxy.cfg]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:2775:2775", "127.0.0.1:2776:2776"]
    depends_on:
      node-1: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:2776/readyz"]

  spark-master:
    <<: *heliograph
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    environment:
      SPARK_LOCAL_IP: spark-master
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://spark-master:8080/json/"]
  spark-worker:
    <<: *heliograph
    command:
      [spark-class, org.apache.spark.deploy.worker.Worker, --cores, "4", --memory, 4g, --work-dir, /data/work,
       "spark://spark-master:7077"]
    environment:
      SPARK_LOCAL_IP: spark-worker
      SPARK_LOCAL_HOSTNAME: spark-worker
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
    volumes: ["spark:/shared"]
    depends_on:
      spark-master: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://spark-worker:8081/json/"]
  # Its own container, not a child of Airflow's, so that restarting Airflow stops no assembly.
  spark-driver:
    <<: *heliograph
    command: [heliograph, spark]
    environment: { <<: *settings, SPARK_LOCAL_IP: spark-driver, SPARK_LOCAL_HOSTNAME: spark-driver }
    hostname: spark-driver
    volumes: ["spark:/shared"]
    depends_on:
      <<: *stores
      spark-worker: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "heliograph status | grep -q '^assembly  *running'"]
      interval: 1m
      start_interval: 10s

  airflow-migrate:
    <<: *airflow
    command: [heliograph, airflow, db, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
  airflow-api-server:
    <<: *airflow
    command: [heliograph, airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/api/v2/version"]
  airflow-dag-processor:
    <<: *airflow
    command: [heliograph, airflow, dag-processor]
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - curl -fsS http://airflow-api-server:8080/api/v2/monitor/health | grep -q '"dag_processor":{"status":"healthy"'
  airflow-scheduler:
    <<: *airflow
    command: [heliograph, airflow, scheduler, --skip-serve-logs]
    # The report's Spark driver runs here, and its executors call back.
    environment: { <<: *airflow-settings, SPARK_LOCAL_IP: airflow-scheduler, SPARK_LOCAL_HOSTNAME: airflow-scheduler }
    depends_on:
      airflow-api-server: { condition: service_healthy }
      balancer: { condition: service_healthy }
      spark-driver: { condition: service_healthy }
      demo: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - curl -fsS http://airflow-api-server:8080/api/v2/monitor/health | grep -q '"scheduler":{"status":"healthy"'

  simulator:
    <<: *heliograph
    command: [heliograph, simulate, --host, 0.0.0.0, --port, "2700", --system-id, heliograph, --binds, "1"]
    environment:
      HELIOGRAPH_SIMULATOR_PASSWORD: ${SIMULATOR_PASSWORD:?run deploy/make-env}
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/2700"]
  demo:
    <<: *heliograph
    command: [heliograph, apply, /etc/heliograph/demo.yaml]
    restart: "no"
    environment:
      <<: *settings
      DEMO_PASSWORD: ${DEMO_PASSWORD:?run deploy/make-env}
      SIMULATOR_HOST: simulator
      SIMULATOR_PASSWORD: ${SIMULATOR_PASSWORD}
    volumes: ["./deploy/demo.yaml:/etc/heliograph/demo.yaml:ro"]
    depends_on: *stores

volumes:
  kafka-1:
  kafka-2:
  kafka-3:
  postgres:
  spark:
  airflow:
