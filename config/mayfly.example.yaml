# Every setting, with its default. Pass the file with --config.
# A variable overrides each: MAYFLY_KAFKA_BROKERS sets kafka.brokers.

# What clients must present.
#api_key:

# The dispatcher's address.
#listen: "127.0.0.1:7700"

# debug, info, warning or error.
#log_level: "info"

# How long a finished job can be looked up, and its id stays taken.
#retention: "7d"

# Where accepted jobs wait.
kafka:
  # HOST:PORT, with commas between several.
  #brokers:

  # The first word of every topic's name, and of the consumer group's.
  #prefix: "mayfly"

  # Partitions of a topic that mayfly makes. Workers may outnumber them.
  #partitions: 4

  # Copies of a topic that mayfly makes. By default, as the brokers are set.
  #replicas:

# Claims and results.
redis:
  # redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE] or unix:///PATH.
  #url:

# Files, logs and templates.
s3:
  # The object store's URL, without the bucket.
  #endpoint:

  # Made if it is missing.
  #bucket: "mayfly"

  # The region that requests are signed for.
  #region: "us-east-1"

  # The key's id.
  #access_key:

  # The key's secret.
  #secret_key:

# Read by workers only.
worker:
  # Unpacked templates and scratch volumes. Each worker needs a folder of its own.
  #data: "/var/lib/mayfly/worker"

  # Whom the worker becomes once the launcher has started.
  #user: "nobody"

  # Cores for jobs. By default, all that the worker may use.
  #cpu:

  # Running jobs' CPU limits add up to at most this many times worker.cpu.
  #cpu_overcommit: 4

  # Memory for jobs, never overcommitted. By default, 80% of what the worker may use.
  #memory:

  # Disk for jobs, never overcommitted. By default, 80% of what is free at start.
  #disk:

  # Sandboxes that are kept ready.
  #warm: 4

  # How long a silent worker keeps its jobs before they start elsewhere.
  #lease: "30s"

  # How long running jobs get after SIGTERM, before they start elsewhere.
  #drain: "20s"

  # Waiting jobs of one queue that Redis holds whole. The rest stay in Kafka.
  #ready_jobs: 2000

  # A .tar.zst to use if the fleet has no base template. Made there if it is missing.
  #base_tar:
