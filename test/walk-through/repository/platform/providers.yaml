# The trials are shorter than the default of 30s, to keep the test short.
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-family-acme
spec:
  package: registry.example.com/acme/provider-family-acme:v1.0.0
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-acme-sql
  annotations: { xfam.dev/trial-wait: 10s }
spec:
  package: registry.example.com/acme/provider-acme-sql:v1.0.0
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-acme-storage
  annotations: { xfam.dev/trial-wait: 10s }
spec:
  package: registry.example.com/acme/provider-acme-storage:v1.0.0
