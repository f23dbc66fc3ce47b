# Health checks for Argo CD. Crossplane sets Synced=False on every package and revision that is handed over to xfam, and
# Argo CD's own checks call that Degraded. Merge this into its ConfigMap before you hand a Provider over:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-cm.yaml
data:
  resource.customizations.health.pkg.crossplane.io_Provider: &health |
    local byType = {}
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      byType[condition.type] = condition
    end

    -- Crossplane sets Healthy alone.
    local ready = byType.Ready or byType.Healthy
    if ready == nil or (ready.observedGeneration or obj.metadata.generation) ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the package manager to see this generation" }
    end

    local status = "Progressing"
    if ready.status == "True" then
      status = "Healthy"
    elseif ready.reason == "Paused" or ready.reason == "Stopped" then
      status = "Suspended"
    elseif byType.Stalled ~= nil and byType.Stalled.status == "True" then
      status = "Degraded"
    end
    return { status = status, message = ready.message or ready.reason }
  resource.customizations.health.pkg.crossplane.io_Configuration: *health
  resource.customizations.health.xfam.dev_ProviderFamily: *health
  resource.customizations.health.pkg.crossplane.io_ProviderRevision: |
    if obj.spec.desiredState ~= "Active" then
      return { status = "Healthy", message = "Inactive" }
    end

    -- Crossplane 1 writes Healthy. Crossplane 2 and xfam write the other two.
    local counted = { Healthy = true, RevisionHealthy = true, RuntimeHealthy = true }
    local health = { status = "Progressing", message = "Waiting for the package manager" }
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if counted[condition.type] then
        if condition.status ~= "True" then
          return { status = "Progressing", message = condition.message or condition.reason }
        end
        health = { status = "Healthy", message = condition.reason }
      end
    end
    return health
