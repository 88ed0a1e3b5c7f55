groups:
  # What shiftwatch cannot report itself. docs/runbook.md has an entry for each.
  - name: shiftwatch-service
    rules:
      - alert: ShiftwatchDown
        expr: up{job="shiftwatch"} == 0 or absent(up{job="shiftwatch"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: shiftwatch serve cannot be scraped, so models may be going unchecked.
      - alert: ShiftwatchJobOverdue
        expr: shiftwatch_overdue == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.audit_job }} has missed a scheduled run."
      - alert: ShiftwatchJobGone
        expr: >-
          (max by (audit_job) (last_over_time(shiftwatch_undelivered_alerts[1d]))
          unless on (audit_job) shiftwatch_undelivered_alerts)
          and on () up{job="shiftwatch"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.audit_job }} is no longer served. Its job file was removed or refused."
      - alert: ShiftwatchRunFailed
        expr: shiftwatch_last_run_failed == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The last run of {{ $labels.audit_job }} failed."
      - alert: ShiftwatchAlertsUndelivered
        expr: shiftwatch_undelivered_alerts > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.audit_job }} has alerts that it cannot deliver."

  # The jobs' own alerts, at their own severity. Leave this group out if the jobs have [[notify]] channels.
  - name: shiftwatch-models
    rules:
      - alert: ShiftwatchAlert
        expr: shiftwatch_alert_firing == 1
        annotations:
          summary: "{{ $labels.rule }} is firing for {{ $labels.audit_job }}."
