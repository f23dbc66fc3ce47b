{{- /* Users are bound to these roles, so they outlive the Helm release. */ -}}
{{- if include "xfam.createsUserRoles" . -}}
{{- $names := dict "admin" "crossplane-admin" "edit" "crossplane-edit" "view" "crossplane-view" "browse" "crossplane-browse" "allowed-provider-permissions" "crossplane:allowed-provider-permissions" -}}
{{- range $target, $name := $names }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  annotations: { helm.sh/resource-policy: keep }
  labels: {{- include "xfam.labels" $ | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: { rbac.crossplane.io/aggregate-to-{{ $target }}: 'true' }
---
{{- end }}
{{- range $target := list "admin" "edit" "view" "browse" }}
{{- $writes := has $target (list "admin" "edit") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crossplane:aggregate-to-{{ $target }}
  annotations: { helm.sh/resource-policy: keep }
  labels: {{- include "xfam.labels" $ | nindent 4 }}
    rbac.crossplane.io/aggregate-to-{{ $target }}: 'true'
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: &read [get, list, watch]
  {{- if eq $target "browse" }}
  - apiGroups: [apiextensions.crossplane.io]
    resources: [compositions, compositeresourcedefinitions]
    verbs: *read
  {{- else }}
  - apiGroups: ['']
    resources: [namespaces]
    verbs: {{ ternary "['*']" "*read" (eq $target "admin") }}
  - apiGroups: [pkg.crossplane.io, apiextensions.crossplane.io, ops.crossplane.io, xfam.dev]
    resources: ['*']
    verbs: {{ ternary "['*']" "*read" $writes }}
  {{- end }}
  {{- if $writes }}
  - apiGroups: ['']
    resources: [secrets]
    verbs: ['*']
  {{- end }}
  {{- if eq $target "admin" }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: *read
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: *read
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, rolebindings]
    verbs: ['*']
  {{- end }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crossplane-admin
  annotations: { helm.sh/resource-policy: keep }
  labels: {{- include "xfam.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crossplane-admin }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'crossplane:masters' }
{{- end }}
