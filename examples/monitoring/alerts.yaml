# Prometheus alerting rules. With the Prometheus Operator, these groups are the spec of a PrometheusRule.
# Put the address at which you publish docs/ in front of each runbook_url.
groups:
  - name: xfam
    rules:
      - alert: XfamDown
        expr: absent(xfam_job_active{task!="rbac"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of xfam's manager is at work.
          runbook_url: docs/tasks/runbooks.md#xfamdown
      - alert: XfamDeletionGuardFailing
        # The second half covers a manager that no longer answers. It is silent where no guard has run for a day.
        expr: max(xfam_guard_working) == 0 or (max(max_over_time(xfam_guard_working[1d])) unless max(xfam_guard_working))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The deletion guard does not answer, so no package or definition can be deleted.
          runbook_url: docs/tasks/runbooks.md#xfamdeletionguardfailing
      - alert: XfamWatchFailing
        expr: xfam_watches_failing > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: xfam cannot watch {{ $labels.resource }}.
          runbook_url: docs/tasks/runbooks.md#xfamwatchfailing
      - alert: XfamPackageNotReady
        expr: max by (kind, name) (xfam_package_ready{reason!~"Paused|Stopped|DeletionWaiting"}) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} is not ready.'
          runbook_url: docs/tasks/runbooks.md#xfampackagenotready
      - alert: XfamDeletionWaiting
        expr: max by (kind, name) (xfam_package_ready{reason="DeletionWaiting"}) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} was deleted, but still has objects.'
          runbook_url: docs/tasks/runbooks.md#xfamdeletionwaiting
      - alert: XfamReconcileErrors
        expr: sum by (controller) (rate(xfam_reconciles_total{result="error"}[5m])) > 0.02
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The controller {{ $labels.controller }} keeps failing.
          runbook_url: docs/tasks/runbooks.md#xfamreconcileerrors
      - alert: XfamQueueBacklog
        expr: min_over_time(xfam_queue_depth[30m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The queue of {{ $labels.controller }} does not drain.
          runbook_url: docs/tasks/runbooks.md#xfamqueuebacklog
      - alert: XfamRegistryFailing
        expr: sum by (registry) (rate(xfam_registry_requests_total{code=~"0|429|5.."}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The registry {{ $labels.registry }} keeps failing.
          runbook_url: docs/tasks/runbooks.md#xfamregistryfailing
      - alert: XfamCacheTrouble
        expr: increase(xfam_cache_events_total{event=~"damaged|unwritable"}[1h]) > 0
        labels: { severity: info }
        annotations:
          summary: The package cache is {{ $labels.event }}.
          runbook_url: docs/tasks/runbooks.md#xfamcachetrouble
      - alert: XfamSleeperHasObjects
        expr: xfam_provider_asleep_with_objects > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The Provider {{ $labels.name }} is asleep, and nothing reconciles its objects.
          runbook_url: docs/tasks/runbooks.md#xfamsleeperhasobjects
      - alert: XfamCrdBudget
        expr: sum(xfam_crds) >= 0.8 * max(xfam_crd_budget)
        for: 1h
        labels: { severity: info }
        annotations:
          summary: The cluster has {{ $value }} CRDs.
          runbook_url: docs/tasks/runbooks.md#xfamcrdbudget
