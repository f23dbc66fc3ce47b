# yaml-language-server: $schema=../../schemas/family.v1alpha1.json
apiVersion: family.xfam.dev/v1alpha1
kind: Family
package: registry.example.org/nimbus/provider-nimbus-{service}
version: v1.0.0
source:
  path: crds
runtime:
  # Scripts that start controller.mjs. The sandbox runs them itself; for a cluster with nodes, see README.md.
  binaries:
    path: bin
    base: scratch
bundles:
  provider-nimbus-essentials: [storage, network]
meta:
  annotations:
    meta.crossplane.io/description: Part of Nimbus, an invented cloud for trying xfam.
    meta.crossplane.io/license: Apache-2.0
