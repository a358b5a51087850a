# Has the shoot's Prometheus scrape the guard, and gives it the alerts. Each `runbook` is a section of mcmctl's manual.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: shoot-mcmctl-guard
  namespace: shoot--dev--web
  labels: {prometheus: shoot}
spec:
  selector:
    matchLabels: {app: mcmctl-guard}
  endpoints:
  - port: metrics
    # The metrics have a `namespace` of their own.
    honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: shoot-mcmctl-guard
  namespace: shoot--dev--web
  labels: {prometheus: shoot}
spec:
  groups:
  - name: mcmctl-guard
    rules:
    - alert: McmctlUpdateFailed
      expr: mcmctl_pool_state{state="failed"} == 1
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: "The update of {{ $labels.pool }} has failed."
        runbook: docs/guard.md#an-update-has-failed
    - alert: McmctlUpdateAwaitsApproval
      expr: mcmctl_pool_state{state="awaiting-approval"} == 1
      for: 15m
      labels: {severity: info}
      annotations:
        summary: "The canary of {{ $labels.pool }} awaits approval."
        runbook: docs/guard.md#a-canary-awaits-approval
    # A guard tries again every 10 minutes, so the state comes and goes.
    - alert: McmctlUpdateBlocked
      expr: >-
        max_over_time(mcmctl_pool_state{state="blocked"}[1h]) == 1
        unless on (namespace, pool) mcmctl_pool_state{state=~"idle|failed|awaiting-approval"} == 1
      for: 70m
      labels: {severity: warning}
      annotations:
        summary: "The update of {{ $labels.pool }} has been blocked for over an hour."
        runbook: docs/guard.md#an-update-is-blocked
    - alert: McmctlGuardBlind
      expr: mcmctl_view_age_seconds > 300
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: "The guard cannot see the cluster of the {{ $labels.cluster }}."
        runbook: docs/guard.md#the-guard-is-blind
    - alert: McmctlGuardAbsent
      expr: absent(mcmctl_view_age_seconds)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: "No guard is running, so updates wait, and their pools may not scale."
        runbook: docs/guard.md#the-guard-is-absent
