# Each stage is one job, whose name starts with "streamminer". docs/failures.md says what to do.
#
# increase() misses what a counter held at a process's first scrape. So a counter's whole value is
# used if its series is new, or if its process restarted and the value did not drop.
groups:
  - name: streamminer
    rules:
      - alert: StreamminerNoLeader
        expr: >-
          group by (job) (last_over_time(up{job=~"streamminer.*"}[1h]))
          unless on (job) streamminer_phase{phase="leading"} == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No instance of {{ $labels.job }} is mining. Its log says why.

      - alert: StreamminerFallingBehind
        expr: >-
          max by (job) (streamminer_lag_records > 100000 and deriv(streamminer_lag_records[10m]) > 0)
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} reads more slowly than records arrive."

      - alert: StreamminerLostOffsets
        expr: >-
          sum by (job) (
            (max_over_time(streamminer_lost_offsets_total[1h])
              unless last_over_time(streamminer_lost_offsets_total[1d] offset 1h))
            or (max_over_time(streamminer_lost_offsets_total[1h])
              and resets(streamminer_lost_offsets_total[1h]) == 0
              and on (job, instance) changes(process_start_time_seconds[1h]) > 0)
            or increase(streamminer_lost_offsets_total[1h])
          ) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} skipped records that retention deleted unread."

      - alert: StreamminerWatermarkStuck
        expr: max by (job) (streamminer_watermark_delay_seconds > 900)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The event time of {{ $labels.job }} is over 15 minutes behind the clock.

      - alert: StreamminerRejectingRecords
        expr: >-
          sum by (job) (rate(streamminer_records_total{outcome="rejected"}[10m]))
          / sum by (job) (rate(streamminer_records_total[10m])) > 0.01
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Over 1% of the records of {{ $labels.job }} become dead letters.

      - alert: StreamminerLimitedSnapshots
        expr: >-
          sum by (job) (
            (max_over_time(streamminer_limited_snapshots_total[15m])
              unless last_over_time(streamminer_limited_snapshots_total[1d] offset 15m))
            or (max_over_time(streamminer_limited_snapshots_total[15m])
              and resets(streamminer_limited_snapshots_total[15m]) == 0
              and on (job, instance) changes(process_start_time_seconds[15m]) > 0)
            or increase(streamminer_limited_snapshots_total[15m])
          ) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.job }} has more patterns than max_patterns. Raise min_support."

      - alert: StreamminerInterrupted
        expr: >-
          sum by (job) (
            (max_over_time(streamminer_interruptions_total[30m])
              unless last_over_time(streamminer_interruptions_total[1d] offset 30m))
            or (max_over_time(streamminer_interruptions_total[30m])
              and resets(streamminer_interruptions_total[30m]) == 0
              and on (job, instance) changes(process_start_time_seconds[30m]) > 0)
            or increase(streamminer_interruptions_total[30m])
          ) > 5
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.job }} keeps restarting from its last commit."

  # docs/notifications.md describes these.
  - name: streamminer-incidents
    rules:
      # A backfill that is over a day behind does not fire. Only a leader exports incidents, so the
      # second operand keeps an alert firing while there is none, as during a takeover.
      - alert: StreamminerBreak
        expr: >-
          group by (job, incident_id, kind, group, step, segment) (
            (streamminer_incident_open{severity="break"}
              unless on (job, instance)
                (streamminer_watermark_delay_seconds > 86400 and streamminer_lag_records > 0))
            or (ALERTS{alertname="StreamminerBreak", alertstate="firing"}
              and on (job) last_over_time(up[1h])
              unless on (job) streamminer_phase{phase="leading"} == 1)
          )
        labels: {severity: page}
        annotations:
          summary: >-
            Break: {{ $labels.step }} for {{ $labels.segment }}
            {{- with $labels.group }} in group {{ . }}{{ end }}
          description: >-
            {{ range printf "max(streamminer_incident_lost_clicks{job=%q,incident_id=%q})"
            $labels.job $labels.incident_id | query }}{{ value . }} clicks lost so far.{{ end }}

      - alert: StreamminerTooManyBreaks
        expr: max by (job) (streamminer_open_incidents{severity="break"}) > 50
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} has over 50 open breaks. Only 50 have their own alert."

      - alert: StreamminerNotificationsStuck
        expr: max by (job, target) (streamminer_pending_notifications) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} cannot deliver to target {{ $labels.target }}. Its log says why."

      - alert: StreamminerNotificationsDropped
        expr: >-
          sum by (job, target) (
            (max_over_time(streamminer_notifications_total{outcome="dropped"}[1h])
              unless last_over_time(streamminer_notifications_total[1d] offset 1h))
            or increase(streamminer_notifications_total{outcome="dropped"}[1h])
          ) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.job }} dropped notifications for target {{ $labels.target }}."
