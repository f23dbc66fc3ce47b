{{- $name := include "xfam.name" . -}}
{{- $prefix := include "xfam.rolePrefix" . -}}
{{- $base := printf "%s:system:aggregate-to-crossplane" $prefix -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $base }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
    {{- if include "xfam.ownsSharedRoles" . }}
    rbac.crossplane.io/aggregate-to-crossplane: 'true'
    {{- end }}
rules:
  {{- include "xfam.startRules" . | nindent 2 }}
  - apiGroups: [xfam.dev]
    resources: ['*']
    verbs: [get, list, watch, update, patch]
  {{- if .Values.besideCrossplane }}
  - apiGroups: [pkg.crossplane.io]
    resources: ['*']
    verbs: [get, list, watch]
  - apiGroups: [pkg.crossplane.io]
    resources: [providers]
    verbs: [create, update, patch, delete]
  - apiGroups: [apiextensions.crossplane.io]
    resources: [managedresourceactivationpolicies, managedresourcedefinitions]
    verbs: [get, list, watch]
  # A family is checked with dry runs before its members move.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [update]
  {{- else }}
  {{- include "xfam.standbyRules" . | nindent 2 }}
  - apiGroups: [pkg.crossplane.io]
    resources: ['*']
    verbs: &manage [get, list, watch, create, update, patch, delete]
  # What packages install.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    verbs: *manage
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: *manage
  - apiGroups: [apiextensions.crossplane.io, ops.crossplane.io]
    resources: ['*']
    verbs: *manage
  {{- end }}
  {{- if and (not .Values.rbacManager.deploy) (not .Values.besideCrossplane) .Values.rbacManager.listGroupsWhenOff }}
  # A CRD whose objects cannot be counted is never deleted.
  - apiGroups: {{ toJson .Values.rbacManager.listGroupsWhenOff }}
    resources: ['*']
    verbs: [list]
  {{- end }}
---
{{ include "xfam.binding" (dict "root" . "kind" "ClusterRole" "role" $base "account" $name) }}
---
# An RBAC manager adds each provider's kinds to this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $prefix }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    # Beside Crossplane, xfam only counts objects.
    - matchLabels: { rbac.crossplane.io/aggregate-to-{{ ternary "view" "crossplane" .Values.besideCrossplane }}: 'true' }
---
{{ include "xfam.binding" (dict "root" . "kind" "ClusterRole" "role" $prefix "account" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
rules:
  {{- include "xfam.leaseRules" (list "xfam-packages" "xfam-families") | nindent 2 }}
  {{- if .Values.besideCrossplane }}
  - apiGroups: ['']
    resources: [secrets, serviceaccounts]
    verbs: [get, list, watch]
  {{- else }}
  - apiGroups: ['']
    resources: [secrets, serviceaccounts, services]
    verbs: &manage [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: *manage
  - apiGroups: ['']
    resources: [configmaps, pods]
    verbs: [get, list, watch]
  {{- end }}
---
{{ include "xfam.binding" (dict "root" . "kind" "Role" "role" $name "account" $name) }}
