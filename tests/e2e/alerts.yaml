# For `promtool test rules`. rules.yaml is the `spec` of the PrometheusRule in docs/deploy.
rule_files: [rules.yaml]
tests:
- interval: 1m
  input_series:
  - series: mcmctl_pool_state{namespace="a", pool="mcd/z1", state="failed"}
    values: 0x5 1x10
  alert_rule_test:
  - {eval_time: 5m, alertname: McmctlUpdateFailed}
  - eval_time: 10m
    alertname: McmctlUpdateFailed
    exp_alerts:
    - exp_labels: {namespace: a, pool: mcd/z1, state: failed, severity: warning}
      exp_annotations:
        summary: The update of mcd/z1 has failed.
        runbook: docs/guard.md#an-update-has-failed
- interval: 1m
  input_series:
  - series: mcmctl_pool_state{namespace="a", pool="mcd/z1", state="awaiting-approval"}
    values: 1x30
  alert_rule_test:
  - {eval_time: 10m, alertname: McmctlUpdateAwaitsApproval}
  - eval_time: 20m
    alertname: McmctlUpdateAwaitsApproval
    exp_alerts:
    - exp_labels: {namespace: a, pool: mcd/z1, state: awaiting-approval, severity: info}
      exp_annotations:
        summary: The canary of mcd/z1 awaits approval.
        runbook: docs/guard.md#a-canary-awaits-approval
# It is tried again in between.
- interval: 1m
  input_series:
  - series: mcmctl_pool_state{namespace="a", pool="mcd/z1", state="blocked"}
    values: 1x10 0x20 1x10 0x20 1x10 0x20
  - series: mcmctl_pool_state{namespace="a", pool="mcd/z1", state="idle"}
    values: 0x80 1x20
  alert_rule_test:
  - {eval_time: 85m, alertname: McmctlUpdateBlocked}
  - eval_time: 75m
    alertname: McmctlUpdateBlocked
    exp_alerts:
    - exp_labels: {namespace: a, pool: mcd/z1, state: blocked, severity: warning}
      exp_annotations:
        summary: The update of mcd/z1 has been blocked for over an hour.
        runbook: docs/guard.md#an-update-is-blocked
- interval: 1m
  input_series:
  - series: mcmctl_view_age_seconds{cluster="nodes"}
    values: 0+60x20
  alert_rule_test:
  - {eval_time: 4m, alertname: McmctlGuardBlind}
  - eval_time: 10m
    alertname: McmctlGuardBlind
    exp_alerts:
    - exp_labels: {cluster: nodes, severity: warning}
      exp_annotations:
        summary: The guard cannot see the cluster of the nodes.
        runbook: docs/guard.md#the-guard-is-blind
- interval: 1m
  input_series:
  - series: mcmctl_view_age_seconds{cluster="nodes"}
    values: 0x10 stale
  alert_rule_test:
  - {eval_time: 12m, alertname: McmctlGuardAbsent}
  - eval_time: 20m
    alertname: McmctlGuardAbsent
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No guard is running, so updates wait, and their pools may not scale.
        runbook: docs/guard.md#the-guard-is-absent
