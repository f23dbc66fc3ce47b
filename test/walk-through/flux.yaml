# Has Flux apply the two folders of the repository. The node has no Git server, so each push becomes an OCI artifact.
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: { name: gitops, namespace: flux-system }
spec: { url: 'oci://registry.example.com/gitops', insecure: true, ref: { tag: main }, interval: 2s }
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: { name: platform, namespace: flux-system }
spec: { sourceRef: { kind: OCIRepository, name: gitops }, path: ./platform, prune: true, interval: 10s }
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: { name: apps, namespace: flux-system }
spec: { sourceRef: { kind: OCIRepository, name: gitops }, path: ./apps, prune: true, interval: 10s }
