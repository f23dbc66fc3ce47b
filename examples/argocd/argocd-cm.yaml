# Health checks for Argo CD. Merge this into its ConfigMap:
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
