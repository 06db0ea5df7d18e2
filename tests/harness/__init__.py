"""What tests use to talk to mayfly: its HTTP API, its command line and its Kafka topics."""
