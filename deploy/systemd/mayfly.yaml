# The settings of mayfly's systemd units. Keys and passwords go here, so only root may read it.
# `mayfly schema settings` prints every setting. mayfly-serve needs none; a fleet needs these:

#api_key: a-long-random-text
#secrets_key: another-long-random-text
#kafka: {brokers: "kafka-1:9092,kafka-2:9092"}
#redis: {url: "redis://:PASSWORD@redis:6379"}
#s3: {endpoint: "https://s3.example.com", access_key: ..., secret_key: ...}
