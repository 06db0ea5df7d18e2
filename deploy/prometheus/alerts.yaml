# Alerts for one fleet, whose scrape jobs' names start with "mayfly". See docs/monitoring.md.
# Every dispatcher exports the fleet's figures, hence each `max by`.
groups:
  - name: mayfly-processes
    rules:
      - alert: MayflyDown
        expr: up{job=~"mayfly.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: MayflyServiceDown
        expr: count by (service) (mayfly_service_up == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} fails its check in {{ $value }} processes. Their /readyz says why."

      - alert: MayflyFleetUnread
        expr: max(mayfly_fleet_read) == 0 or absent(mayfly_fleet_read)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No dispatcher gives the fleet's figures, so the alerts on queues and schedules are blind.

      - alert: MayflyApiErrors
        expr: >-
          sum(rate(mayfly_http_requests_total{route=~"/v1/.*", code=~"5.."}[5m]))
          / sum(rate(mayfly_http_requests_total{route=~"/v1/.*"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the API's requests get a 5xx."

      - alert: MayflyWorkerDiskFull
        expr: mayfly_worker_disk_full == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} claims no job, since the disk of worker.data is full."

      - alert: MayflyAttemptsBroken
        expr: sum by (instance) (rate(mayfly_attempts_total{outcome=~"lost|unstarted"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps giving jobs back. Its log has the causes."

  - name: mayfly-fleet
    rules:
      - alert: MayflyQueueUnserved
        expr: >-
          max by (project, queue) (mayfly_queue_waiting_jobs) > 0
          and max by (project, queue) (mayfly_queue_workers + mayfly_queue_paused) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Jobs wait in {{ $labels.project }}/{{ $labels.queue }}, which no worker serves."

      - alert: MayflyQueueSlow
        expr: >-
          max by (project, queue) (mayfly_queue_oldest_seconds) > 900
          and max by (project, queue) (mayfly_queue_paused) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job has waited in {{ $labels.project }}/{{ $labels.queue }} for {{ $value | humanizeDuration }}."

      - alert: MayflyJobsLost
        expr: max by (project) (increase(mayfly_jobs_finished_total{reason="worker_lost"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ $labels.project }} have failed for the loss of their workers."

      - alert: MayflyRedisFilling
        expr: max(mayfly_redis_used_bytes / (mayfly_redis_max_bytes > 0)) > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis is {{ $value | humanizePercentage }} full. At 85%, submits fail."

      - alert: MayflyOutboxFilling
        expr: max(mayfly_outbox_bytes) > 32 * 1024 * 1024
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Events do not reach Kafka. At 64 MiB of them, no more jobs are admitted.

      - alert: MayflyWebhooksFilling
        expr: max by (project) (mayfly_webhook_pending_bytes) > 16 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Webhooks of {{ $labels.project }} pile up. Past 32 MiB for one URL, new ones fail."

  - name: mayfly-schedules
    rules:
      - alert: MayflyScheduleFailing
        # Only one that is not paused has a next tick.
        expr: >-
          max by (project, schedule) (
            mayfly_schedule_last_failure_timestamp_seconds
            > mayfly_schedule_last_success_timestamp_seconds
            and mayfly_schedule_next_tick_timestamp_seconds
          )
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.project }}/{{ $labels.schedule }} has failed."

      - alert: MayflyScheduleLate
        expr: time() - max by (project, schedule) (mayfly_schedule_next_tick_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A tick of {{ $labels.project }}/{{ $labels.schedule }} is overdue."

      - alert: MayflySchedulesOmitted
        expr: max by (project) (mayfly_schedules_omitted) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} schedules of {{ $labels.project }} are not watched: see metrics_schedules."
