# Three brokers on one machine, for development. Run `make image` first, and then:
#
#   docker compose -f deploy/compose.yaml up --wait
#
# Programs on this machine connect to 127.0.0.1:9092, and other containers to broker-1:29092.
# The consoles are on http://127.0.0.1:9404, 9405 and 9406. Nothing is encrypted, and nobody logs in.

name: millrace

x-broker: &broker
  image: millrace
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 1m # to hand partitions over and sync the logs

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@broker-1:29093,2@broker-2:29093,3@broker-3:29093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
  KAFKA_MIN_INSYNC_REPLICAS: "2"

services:
  broker-1:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_NODE_ID: "1"
      KAFKA_LISTENERS: INTERNAL://:29092,HOST://:9092,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-1:29092,HOST://127.0.0.1:9092
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:9404:9404
    volumes:
      - broker-1:/var/lib/kafka/data

  broker-2:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_NODE_ID: "2"
      KAFKA_LISTENERS: INTERNAL://:29092,HOST://:9093,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-2:29092,HOST://127.0.0.1:9093
    ports:
      - 127.0.0.1:9093:9093
      - 127.0.0.1:9405:9404
    volumes:
      - broker-2:/var/lib/kafka/data

  broker-3:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_NODE_ID: "3"
      KAFKA_LISTENERS: INTERNAL://:29092,HOST://:9094,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-3:29092,HOST://127.0.0.1:9094
    ports:
      - 127.0.0.1:9094:9094
      - 127.0.0.1:9406:9404
    volumes:
      - broker-3:/var/lib/kafka/data

volumes:
  broker-1:
  broker-2:
  broker-3:
