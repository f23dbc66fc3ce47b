{{/* The name of the chart's objects. It always contains "xfam", so it never equals a name in Crossplane's chart. */}}
{{- define "xfam.name" -}}
{{- ternary .Release.Name (printf "%s-xfam" .Release.Name) (contains "xfam" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{- define "xfam.labels" -}}
app.kubernetes.io/name: xfam
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/*
Non-empty if the chart is to create crossplane-admin, -edit, -view and -browse, which Crossplane's chart also creates.
`auto` creates them only after it has seen that no other Helm release has them. `helm template`, which Argo CD uses,
cannot read the cluster, so there `auto` creates none.
*/}}
{{- define "xfam.createsUserRoles" -}}
{{- if .Values.besideCrossplane -}}
{{- else if ne (toString .Values.aggregatedRoles) "auto" -}}
{{- if .Values.aggregatedRoles }}yes{{ end -}}
{{- else if lookup "v1" "Namespace" "" "kube-system" -}}
{{- $live := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "crossplane-admin" -}}
{{- if $live -}}
{{- $owner := $live.metadata.annotations | default dict -}}
{{- if and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}yes{{ end -}}
{{- else if not (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "crossplane:system:aggregate-to-crossplane") }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes root, kind (Role or ClusterRole), role and account. The binding is named after its role. */}}
{{- define "xfam.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .role }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "xfam.labels" .root | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ .account }}, namespace: {{ .root.Release.Namespace | quote }} }
{{- end -}}

{{/* What every process needs to start: to install xfam's own CRDs, and to send Events. */}}
{{- define "xfam.startRules" -}}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [packagealiases.xfam.dev, providerfamilies.xfam.dev]
  verbs: [update]
- apiGroups: ['']
  resources: [namespaces]
  resourceNames: [kube-system, {{ .Release.Namespace | quote }}]
  verbs: [get]
- apiGroups: ['']
  resources: [events]
  verbs: [create]
{{- end -}}

{{/* To detect Crossplane by its Leases and Deployments, in any namespace. */}}
{{- define "xfam.standbyRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
{{- end -}}

{{/* For leader election. Takes the names of the Leases. */}}
{{- define "xfam.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: {{ toJson . }}
  verbs: [update]
{{- end -}}
