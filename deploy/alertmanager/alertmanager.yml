# Routes the alerts of ../prometheus/rules.yml. As shipped, the receivers send nothing, and the
# alerts show only on Alertmanager's own page. Add your integrations to them.
route:
  receiver: tickets
  group_by: [job, alertname]
  repeat_interval: 12h
  routes:
    # One notification per incident, without waiting for others to join it.
    - matchers: ['alertname="StreamminerBreak"']
      receiver: on-call
      group_by: [job, incident_id]
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 4h
    - matchers: ['severity="page"']
      receiver: on-call
      repeat_interval: 4h

# Without a leader, the other alerts about the stage itself are only symptoms.
inhibit_rules:
  - source_matchers: ['alertname="StreamminerNoLeader"']
    target_matchers: ['alertname=~"Streamminer(FallingBehind|WatermarkStuck|Interrupted)"']
    equal: [job]

receivers:
  - name: on-call
    # webhook_configs:
    #   - url: https://hooks.example.com/streamminer
    #     send_resolved: true
  - name: tickets
