# Health checks for Flux 2.5 and later. Add them to each Kustomization that applies Providers. Without them, `wait`
# can pass on the previous version's Ready, as Crossplane's Provider CRD has no status.observedGeneration.
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: pkg.crossplane.io/v1
      kind: Provider
      # xfam writes Ready. Crossplane writes only Installed and Healthy.
      current: >-
        (status.conditions.exists(c, c.type == 'Ready') ? ['Ready'] : ['Installed', 'Healthy']).all(wanted,
        status.conditions.exists(c, c.type == wanted && c.status == 'True' &&
        (!has(c.observedGeneration) || c.observedGeneration == metadata.generation)))
      failed: >-
        status.conditions.exists(c, c.type == 'Stalled' && c.status == 'True' &&
        has(c.observedGeneration) && c.observedGeneration == metadata.generation)
