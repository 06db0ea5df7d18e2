# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a process that stays down
    interval: 1m
    input_series:
      - {series: 'up{job="mayfly-worker",instance="a"}', values: 1 0x9}
      - {series: 'up{job="other",instance="b"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: MayflyDown}
      - eval_time: 4m
        alertname: MayflyDown
        exp_alerts:
          - exp_labels: {severity: warning, job: mayfly-worker, instance: a}
            exp_annotations: {summary: "a cannot be scraped."}

  - name: an outage is one alert, however many see it
    interval: 1m
    input_series:
      - {series: 'mayfly_service_up{instance="a",service="s3"}', values: 0x5}
      - {series: 'mayfly_service_up{instance="b",service="s3"}', values: 0x5}
      - {series: 'mayfly_service_up{instance="a",service="redis"}', values: 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: MayflyServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, service: s3}
            exp_annotations: {summary: "s3 fails its check in 2 processes. Their /readyz says why."}

  - name: one dispatcher that reads the fleet is enough
    interval: 1m
    input_series:
      - {series: 'mayfly_fleet_read{instance="a"}', values: 0x20}
      - {series: 'mayfly_fleet_read{instance="b"}', values: 1x10 0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: MayflyFleetUnread}
      - eval_time: 18m
        alertname: MayflyFleetUnread
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No dispatcher gives the fleet's figures, so the alerts on queues and schedules are blind."}

  - name: previews and probes are not the API
    interval: 1m
    input_series:
      - {series: 'mayfly_http_requests_total{route="/v1/jobs",code="201"}', values: 0+90x30}
      - {series: 'mayfly_http_requests_total{route="/v1/jobs",code="503"}', values: 0x15 10+10x15}
      - {series: 'mayfly_http_requests_total{route="other",code="5xx"}', values: 0+900x30}
      - {series: 'mayfly_http_requests_total{route="/readyz",code="503"}', values: 0+900x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: MayflyApiErrors}
      - eval_time: 29m
        alertname: MayflyApiErrors
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "10% of the API's requests get a 5xx."}

  - name: a worker's own faults, and not its jobs'
    interval: 1m
    input_series:
      - {series: 'mayfly_worker_disk_full{instance="a"}', values: 1x20}
      - {series: 'mayfly_worker_disk_full{instance="b"}', values: 0x20}
      - {series: 'mayfly_attempts_total{instance="a",outcome="unstarted"}', values: 0+60x20}
      - {series: 'mayfly_attempts_total{instance="b",outcome="failed"}', values: 0+60x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: MayflyWorkerDiskFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a claims no job, since the disk of worker.data is full."}
      - eval_time: 15m
        alertname: MayflyAttemptsBroken
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a keeps giving jobs back. Its log has the causes."}

  - name: a queue that is paused may wait
    interval: 1m
    input_series:
      - {series: 'mayfly_queue_waiting_jobs{instance="a",project="p",queue="stuck"}', values: 5x10}
      - {series: 'mayfly_queue_workers{instance="a",project="p",queue="stuck"}', values: 0x10}
      - {series: 'mayfly_queue_paused{instance="a",project="p",queue="stuck"}', values: 0x10}
      - {series: 'mayfly_queue_oldest_seconds{instance="a",project="p",queue="stuck"}', values: 1200x10}
      - {series: 'mayfly_queue_waiting_jobs{instance="a",project="p",queue="paused"}', values: 5x10}
      - {series: 'mayfly_queue_workers{instance="a",project="p",queue="paused"}', values: 0x10}
      - {series: 'mayfly_queue_paused{instance="a",project="p",queue="paused"}', values: 1x10}
      - {series: 'mayfly_queue_oldest_seconds{instance="a",project="p",queue="paused"}', values: 1200x10}
      - {series: 'mayfly_queue_waiting_jobs{instance="b",project="p",queue="stuck"}', values: 5x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: MayflyQueueUnserved
        exp_alerts:
          - exp_labels: {severity: critical, project: p, queue: stuck}
            exp_annotations: {summary: "Jobs wait in p/stuck, which no worker serves."}
      - eval_time: 6m
        alertname: MayflyQueueSlow
        exp_alerts:
          - exp_labels: {severity: warning, project: p, queue: stuck}
            exp_annotations: {summary: "A job has waited in p/stuck for 20m 0s."}

  - name: the first job that is lost
    interval: 1m
    input_series:
      - {series: 'mayfly_jobs_finished_total{project="p",reason="worker_lost"}', values: 0x5 1x30}
      - {series: 'mayfly_jobs_finished_total{project="q",reason="exit"}', values: 0+9x35}
    alert_rule_test:
      - eval_time: 7m
        alertname: MayflyJobsLost
        exp_alerts:
          - exp_labels: {severity: warning, project: p}
            exp_annotations: {summary: "Jobs of p have failed for the loss of their workers."}
      - {eval_time: 30m, alertname: MayflyJobsLost}

  - name: a Redis with no maxmemory is never full
    interval: 1m
    input_series:
      - {series: 'mayfly_redis_used_bytes', values: 80x20}
      - {series: 'mayfly_redis_max_bytes', values: 0x9 100x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: MayflyRedisFilling}
      - eval_time: 17m
        alertname: MayflyRedisFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Redis is 80% full. At 85%, submits fail."}

  - name: events and webhooks that pile up
    interval: 1m
    input_series:
      - {series: 'mayfly_outbox_bytes', values: 0+4000000x20}
      - {series: 'mayfly_webhook_pending_bytes{project="p"}', values: 20000000x20}
      - {series: 'mayfly_webhook_pending_bytes{project="q"}', values: 1000x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: MayflyOutboxFilling}
      - eval_time: 12m
        alertname: MayflyOutboxFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Events do not reach Kafka. At 64 MiB of them, no more jobs are admitted."}
      - eval_time: 12m
        alertname: MayflyWebhooksFilling
        exp_alerts:
          - exp_labels: {severity: warning, project: p}
            exp_annotations: {summary: "Webhooks of p pile up. Past 32 MiB for one URL, new ones fail."}

  - name: a schedule fails until its next success, unless it is paused
    interval: 1m
    input_series:
      - {series: 'mayfly_schedule_last_failure_timestamp_seconds{project="p",schedule="s"}', values: 60x10}
      - {series: 'mayfly_schedule_last_success_timestamp_seconds{project="p",schedule="s"}', values: 0x4 300x5}
      - {series: 'mayfly_schedule_next_tick_timestamp_seconds{project="p",schedule="s"}', values: 9000x10}
      - {series: 'mayfly_schedule_last_failure_timestamp_seconds{project="p",schedule="paused"}', values: 60x10}
      - {series: 'mayfly_schedule_last_success_timestamp_seconds{project="p",schedule="paused"}', values: 0x10}
    alert_rule_test:
      - eval_time: 2m
        alertname: MayflyScheduleFailing
        exp_alerts:
          - exp_labels: {severity: warning, project: p, schedule: s}
            exp_annotations: {summary: "The last run of p/s has failed."}
      - {eval_time: 7m, alertname: MayflyScheduleFailing}

  - name: ticks that are late or not watched
    interval: 1m
    input_series:
      - {series: 'mayfly_schedule_next_tick_timestamp_seconds{project="p",schedule="late"}', values: 60x20}
      - {series: 'mayfly_schedule_next_tick_timestamp_seconds{project="p",schedule="fine"}', values: 60+60x20}
      - {series: 'mayfly_schedules_omitted{project="p"}', values: 7x20}
      - {series: 'mayfly_schedules_omitted{project="q"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: MayflyScheduleLate
        exp_alerts:
          - exp_labels: {severity: warning, project: p, schedule: late}
            exp_annotations: {summary: "A tick of p/late is overdue."}
      - eval_time: 11m
        alertname: MayflySchedulesOmitted
        exp_alerts:
          - exp_labels: {severity: info, project: p}
            exp_annotations: {summary: "7 schedules of p are not watched: see metrics_schedules."}
