# Every setting, with its default. Pass the file with --config.
# A variable overrides each: MAYFLY_KAFKA_BROKERS sets kafka.brokers.

# The operator's key, which may do anything in any project.
#api_key:

# Prometheus's key, which opens /metrics of either role and nothing else.
#metrics_key:

# How many of each project's schedules have series in /metrics.
#metrics_schedules: 10000

# Random text that encrypts secrets. The same for every dispatcher and worker.
#secrets_key:

# The one before it, until each secret has been set again.
#old_secrets_key:

# The dispatcher's address.
#listen: "127.0.0.1:7700"

# The URL by which users reach the API, for signed links. By default, as they asked.
#public_url:

# Live sandboxes' ports are at PORT-ID.DOMAIN. Best a domain that serves nothing else.
#preview_domain: "localhost"

# debug, info, warning or error.
#log_level: "info"

# text, which is key=value, or json.
#log_format: "text"

# How long a finished job keeps its result, logs and outputs, and its id.
#retention: "7d"

# How long after its last upload a blob can be given to a new job.
#blob_retention: "30d"

# How long a paused sandbox keeps its files, unless it is resumed.
#paused_retention: "30d"

# The time between sweeps of Kafka and the object store.
#sweep: "10m"

# Room in Redis for a project's delayed jobs and those that wait for a concurrency key.
#parked: "256MiB"

# HTTPS, for a dispatcher or serve.
tls:
  # The API's certificate, then any intermediate ones, as PEM. Turns plain HTTP off.
  #cert_file:

  # Its key, as PEM.
  #key_file:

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

  # How long messages and events stay, at least. Those of unfinished jobs always do.
  #retention: "7d"

  # Use TLS, and verify each broker's name.
  #tls:

  # The authorities that may vouch for a broker, as PEM. By default, the system's.
  #ca_file:

  # A client certificate, as PEM, if the brokers ask for one.
  #cert_file:

  # Its key, as PEM.
  #key_file:

  # none, plain, scram-sha-256 or scram-sha-512.
  #sasl: "none"

  # For SASL.
  #user:

  # For SASL.
  #password:

# Claims and results.
redis:
  # redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], rediss://... for TLS, or unix:///PATH.
  #url:

  # The authorities that may vouch for Redis, as PEM. By default, the system's.
  #ca_file:

  # A client certificate, as PEM, if Redis asks for one.
  #cert_file:

  # Its key, as PEM.
  #key_file:

  # Accept a Redis with no append-only file, for a service that is durable by other means.
  #trust_persistence:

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

  # The token of a temporary key.
  #session_token:

  # In place of those three, a file in AWS's format. It is read again when it changes.
  #credentials_file:

  # The section of that file to use.
  #profile: "default"

  # Where a URL names the bucket: path (HOST/BUCKET) or host (BUCKET.HOST).
  #style: "path"

  # The endpoint is a public service, such as AWS's, which projects may reach too.
  #shared:

  # The authorities that may vouch for the store, as PEM. By default, the system's.
  #ca_file:

# Requests that mayfly makes for projects: inputs, buckets and webhooks.
egress:
  # Authorities to trust besides the system's, as PEM.
  #ca_file:

  # How long a server may stall. It gets a second more for each 64 KiB that moves.
  #timeout: "30s"

  # Time for a job's inputs by URL, and again for deliver_to, if its timeout is less.
  #transfer: "15m"

  # For how long after its event a webhook is tried again.
  #webhook_retry: "1d"

# Read by workers only.
worker:
  # Unpacked templates and scratch volumes. Each worker needs a folder of its own.
  #data: "/var/lib/mayfly/worker"

  # Whom the worker becomes after its start. By default mayfly, or else nobody.
  #user:

  # HOST:PORT for /healthz, /readyz and /metrics, such as 0.0.0.0:7701. By default, none.
  #listen:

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

  # Disk for templates and mounted inputs. By default, a tenth of what is free at start.
  #cache:

  # How long a silent worker keeps its jobs before they start elsewhere.
  #lease: "30s"

  # How long running jobs get after SIGTERM before they start elsewhere, or unlimited.
  #drain: "20s"

  # How long a cancelled job has between SIGTERM and its end.
  #cancel_grace: "10s"

  # The kinds of sandbox that it makes, with commas between them. Each must work here.
  #runtimes:

  # The queues to serve, with commas between them. By default, all.
  #queues:

  # Waiting jobs of one queue that Redis holds whole. The rest stay in Kafka.
  #ready_jobs: 2000

  # A .tar.zst to use if the fleet has no base template. Made there if it is missing.
  #base_tar:

  # Live sandboxes.
  live:
    # Most live sandboxes at once. With 0 it takes none, and listens on no port.
    #max: 1000

    # Each takes only its memory and disk limits, divided by this, from the room for jobs.
    #overcommit: 1

    # It takes no more while its host has less memory available.
    #memory_floor: "128MiB"

    # It takes no more while worker.data has less disk free.
    #disk_floor: "512MiB"

    # Where dispatchers reach it. By default, the address from which it reaches Redis.
    #host:

    # The port there. By default, any that is free.
    #port:

  # The runtime microvm.
  microvm:
    # The kernel and initramfs that `mayfly make-guest` has made.
    #guest: "/var/lib/mayfly/guest"

    # Emulation needs no KVM, but is many times slower and a weaker wall.
    #accelerator: "kvm"

  # The runtime e2b.
  e2b:
    # The service's API, as E2B_API_URL is to an SDK.
    #url:

    # Where its sandboxes are reached, as E2B_SANDBOX_URL is.
    #sandbox_url:

    # The account's API key.
    #key:

    # The account's template, which stands for `base` in every job.
    #template: "base"
