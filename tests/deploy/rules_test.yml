rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy job raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="shiftwatch"}', values: 1x60 }
      - { series: 'shiftwatch_overdue{audit_job="a"}', values: 0x60 }
      - { series: 'shiftwatch_last_run_failed{audit_job="a"}', values: 0x60 }
      - { series: 'shiftwatch_undelivered_alerts{audit_job="a"}', values: 0x20 1x3 0x36 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="shiftwatch"}', values: 1x60 }
      - { series: 'shiftwatch_overdue{audit_job="a"}', values: 1x60 }
      - { series: 'shiftwatch_last_run_failed{audit_job="a"}', values: 1x60 }
      - { series: 'shiftwatch_undelivered_alerts{audit_job="a"}', values: 2x60 }
      - { series: 'shiftwatch_undelivered_alerts{audit_job="b"}', values: 0x5 stale }
      - { series: 'shiftwatch_alert_firing{audit_job="a",rule="gap",severity="critical"}', values: 1x60 }
    alert_rule_test:
      - alertname: ShiftwatchJobOverdue
        eval_time: 30m
        exp_alerts:
          - exp_labels: { audit_job: a, severity: critical }
            exp_annotations: { summary: a has missed a scheduled run. }
      - alertname: ShiftwatchRunFailed
        eval_time: 30m
        exp_alerts:
          - exp_labels: { audit_job: a, severity: warning }
            exp_annotations: { summary: The last run of a failed. }
      - alertname: ShiftwatchAlertsUndelivered
        eval_time: 30m
        exp_alerts:
          - exp_labels: { audit_job: a, severity: critical }
            exp_annotations: { summary: a has alerts that it cannot deliver. }
      - alertname: ShiftwatchJobGone
        eval_time: 30m
        exp_alerts:
          - exp_labels: { audit_job: b, severity: warning }
            exp_annotations: { summary: b is no longer served. Its job file was removed or refused. }
      - alertname: ShiftwatchAlert
        eval_time: 1m
        exp_alerts:
          - exp_labels: { audit_job: a, rule: gap, severity: critical }
            exp_annotations: { summary: gap is firing for a. }

  - name: a server that is down raises one alert, not one for each job
    interval: 1m
    input_series:
      - { series: 'up{job="shiftwatch"}', values: 1x5 0x55 }
      - { series: 'shiftwatch_undelivered_alerts{audit_job="a"}', values: 0x5 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="ShiftwatchDown"}', value: 1 }]
