apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-patch-and-transform
spec:
  package: registry.example.com/acme/function-patch-and-transform:v1.0.0
---
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: backends.example.com
spec:
  group: example.com
  scope: Cluster
  names: { kind: Backend, plural: backends }
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema: { type: object, properties: { spec: { type: object } } }
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: backend
spec:
  compositeTypeRef: { apiVersion: example.com/v1, kind: Backend }
  mode: Pipeline
  pipeline:
    - step: render
      functionRef: { name: function-patch-and-transform }
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: database
            base: { apiVersion: sql.acme.example/v1, kind: Database }
            patches: [{ fromFieldPath: metadata.name, toFieldPath: metadata.name }]
          - name: bucket
            base: { apiVersion: storage.acme.example/v1, kind: Bucket }
            patches: [{ fromFieldPath: metadata.name, toFieldPath: metadata.name }]
