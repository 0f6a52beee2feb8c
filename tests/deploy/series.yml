# An hour of a stage's metrics, in promtool's notation.
healthy:
  - {series: 'up{job="streamminer",instance="a"}', values: 1x60}
  - {series: 'up{job="streamminer",instance="b"}', values: 1x60}
  - {series: 'streamminer_phase{job="streamminer",instance="a",phase="leading"}', values: 1x60}
  - {series: 'streamminer_phase{job="streamminer",instance="b",phase="leading"}', values: 0+0x60}
  - {series: 'streamminer_lag_records{job="streamminer"}', values: 9000000-1000x60}
  - {series: 'streamminer_watermark_delay_seconds{job="streamminer"}', values: 61x60}
  - {series: 'streamminer_records_total{job="streamminer",outcome="used"}', values: 0+1000x60}
  - {series: 'streamminer_records_total{job="streamminer",outcome="rejected"}', values: 0+1x60}
  - {series: 'streamminer_lost_offsets_total{job="streamminer"}', values: 0+0x60}
  - {series: 'streamminer_limited_snapshots_total{job="streamminer"}', values: 3x60}
  - {series: 'streamminer_interruptions_total{job="streamminer"}', values: 0+0x40 1x20}
faulty:
  - {series: 'up{job="streamminer"}', values: 0+0x60}
  - {series: 'streamminer_lag_records{job="streamminer"}', values: 200000+1000x60}
  - {series: 'streamminer_watermark_delay_seconds{job="streamminer"}', values: 900+60x60}
  - {series: 'streamminer_records_total{job="streamminer",outcome="used"}', values: 0+1000x60}
  - {series: 'streamminer_records_total{job="streamminer",outcome="rejected"}', values: 0+50x60}
  - {series: 'streamminer_lost_offsets_total{job="streamminer"}', values: 0+0x40 9x20}
  - {series: 'streamminer_limited_snapshots_total{job="streamminer"}', values: 0+1x60}
  - {series: 'streamminer_interruptions_total{job="streamminer"}', values: 0+1x60}
