# Two services, declared as for Crossplane. Their config provider comes as a dependency.
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-gcp-storage
spec:
  package: xpkg.crossplane.io/crossplane-contrib/provider-gcp-storage:v2.0.0
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-gcp-sql
  annotations:
    # `xfam apply --prune` leaves this one, even when it is no longer in the files.
    xfam.dev/prune: disabled
spec:
  package: xpkg.crossplane.io/crossplane-contrib/provider-gcp-sql:v2.0.0
