{{/* Always holds "xfam", so that no release name can make it one of Crossplane's. */}}
{{- define "xfam.name" -}}
{{- ternary .Release.Name (printf "%s-xfam" .Release.Name) (contains "xfam" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{- define "xfam.labels" -}}
app.kubernetes.io/name: xfam
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Non-empty when this release owns the ClusterRoles that have Crossplane's names. */}}
{{- define "xfam.ownsSharedRoles" -}}
{{- if and .Values.aggregatedRoles (not .Values.besideCrossplane) }}yes{{ end -}}
{{- end -}}

{{- define "xfam.rolePrefix" -}}
{{- if include "xfam.ownsSharedRoles" . }}crossplane{{ else }}{{ include "xfam.name" . }}{{ end -}}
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

{{/* To see Crossplane, in whichever namespace it runs. */}}
{{- define "xfam.standbyRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
{{- end -}}

{{- define "xfam.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: {{ toJson . }}
  verbs: [update]
{{- end -}}
