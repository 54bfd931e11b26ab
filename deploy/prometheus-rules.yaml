# Scrape the review site's /metrics as the job `fairgate`, with FAIRGATE_METRICS_TOKEN as the bearer token.
# runbook.md says what to do about each.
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
        expr: fairgate_open_alerts{severity="critical"} > 0
        for: 1h
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: nobody has acknowledged a {{ $labels.kind }} alert."}
      - alert: FairgateAlertsUndelivered
        expr: fairgate_undelivered_alerts > 0
        for: 30m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: alerts are not reaching a destination."}
      - alert: FairgateReviewWaiting
        expr: fairgate_pending_reviews > 0
        for: 7d
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.programme }}: a candidate has waited a week for a signature."}
      - alert: FairgatePromotionEnding
        expr: fairgate_promotion_days_left < 30
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.programme }}: scoring stops in {{ $value }} days."}
      - alert: FairgateWorkerSilent
        expr: time() - fairgate_run_timestamp_seconds > 3600
        for: 30m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.programme }}: no scheduled flow has completed for over an hour."}
      - alert: FairgateMonitoringSilent
        expr: time() - fairgate_window_timestamp_seconds > 45 * 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.programme }}: no window has been monitored for 45 days."}
