apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: deadpan
spec:
  groups:
    - name: deadpan
      rules:
        # An idle pod reports 0, since NaN would stall the autoscaler.
        - record: deadpan:queue_wait_seconds:mean1m
          expr: |
            sum by (namespace, pod) (rate(deadpan_queue_wait_seconds_sum{lane="single"}[1m]))
            / clamp_min(sum by (namespace, pod) (rate(deadpan_queue_wait_seconds_count{lane="single"}[1m])), 0.001)
        - record: deadpan:scoring_requests:rate5m
          expr: sum by (namespace, status) (rate(deadpan_requests_total{route=~"/classify.*|/predict"}[5m]))

        - alert: DeadpanDown
          expr: max by (namespace) (up{job="deadpan"}) == 0 or absent(up{job="deadpan"})
          for: 2m
          labels: { severity: critical }
          annotations: { summary: No Deadpan pod answers. }
        - alert: DeadpanErrors
          expr: |
            sum by (namespace) (deadpan:scoring_requests:rate5m{status=~"5.."})
            / sum by (namespace) (deadpan:scoring_requests:rate5m) > 0.01
          for: 5m
          labels: { severity: critical }
          annotations: { summary: Over 1% of scoring requests fail or time out. }
        - alert: DeadpanOverloaded
          expr: |
            sum by (namespace) (deadpan:scoring_requests:rate5m{status="429"})
            / sum by (namespace) (deadpan:scoring_requests:rate5m) > 0.01
          for: 10m
          labels: { severity: warning }
          annotations: { summary: Over 1% of scoring requests are refused with 429. }
        - alert: DeadpanSlow
          expr: |
            histogram_quantile(0.99, sum by (namespace, le)
              (rate(deadpan_request_duration_seconds_bucket{route="/classify"}[5m]))) > 0.25
          for: 10m
          labels: { severity: warning }
          annotations: { summary: The p99 of single requests is over 250 ms. }
        - alert: DeadpanFlagsTooMuch
          expr: |
            sum by (namespace) (rate(deadpan_results_total{verdict="sarcastic"}[30m]))
            / (sum by (namespace) (rate(deadpan_results_total[30m])) > 0.1) > 0.3
          for: 30m
          labels: { severity: info }
          annotations: { summary: Over 30% of replies are flagged. }
