# Scrape the review site's /metrics as the job `fairgate`, with FAIRGATE_METRICS_TOKEN as the bearer token.
# runbook.md says what to do about each.
# A failed scrape ends every series, which would restart a wait. `last_over_time` carries them across it.
groups:
  - name: fairgate
    rules:
      - alert: FairgateUnreachable
        expr: up{job="fairgate"} == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The review site is down, or its records cannot be read."}
      - alert: FairgateNotServing
        expr: fairgate_serving == 0 and fairgate_champion_version > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: the champion is suspended or has run out its time."}
      - alert: FairgateCriticalAlert
        expr: last_over_time(fairgate_open_alerts{severity="critical"}[10m]) > 0
        for: 1h
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: nobody has acknowledged a {{ $labels.kind }} alert."}
      - alert: FairgateAlertsUndelivered
        expr: last_over_time(fairgate_undelivered_alerts[10m]) > 0
        for: 30m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: alerts are not reaching a destination."}
      - alert: FairgateReviewWaiting
        expr: last_over_time(fairgate_review_waiting_seconds[10m]) > 7 * 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.programme }}: a candidate has waited a week for a signature."}
      - alert: FairgatePromotionEnding
        expr: fairgate_promotion_days_left < 30
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.programme }}: scoring stops in {{ $value }} days."}
      - alert: FairgateWorkerSilent
        expr: time() - last_over_time(fairgate_flow_timestamp_seconds{flow=~"fairgate-inbox-(ingest|score)"}[10m]) > 3600
        for: 30m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: {{ $labels.flow }} has not completed for over an hour."}
      # The hourly flows get an hour more. Retraining has no schedule, so its silence means nothing.
      - alert: FairgateWorkerSilent
        expr: time() - last_over_time(fairgate_flow_timestamp_seconds{flow=~"fairgate-inbox-(monitor|findings)"}[10m]) > 3600
        for: 90m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: {{ $labels.flow }} has missed its hourly runs."}
      - alert: FairgateMonitoringSilent
        expr: last_over_time(fairgate_unmonitored_seconds[10m]) > 45 * 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.programme }}: no window has been monitored for 45 days."}
