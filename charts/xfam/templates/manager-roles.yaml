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
  # To learn whether an image can be tried before a cutover, and whether a provider has its permissions.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # The policy that keeps Crossplane off xfam's Providers. A creation cannot be limited to a name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: &policies [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: *policies
    resourceNames: [xfam-providers]
    verbs: [get, list, watch, update, delete]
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
    {{- if .Values.besideCrossplane }}
    # Only providers' roles have both of the first two labels, so xfam gains none of Crossplane's own rights.
    - matchLabels: { rbac.crossplane.io/aggregate-to-crossplane: 'true', rbac.crossplane.io/aggregate-to-edit: 'true' }
    - matchLabels: { rbac.crossplane.io/aggregate-to-view: 'true' }
    {{- else }}
    - matchLabels: { rbac.crossplane.io/aggregate-to-crossplane: 'true' }
    {{- end }}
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
  - apiGroups: ['']
    resources: [secrets, serviceaccounts, services]
    verbs: &manage [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: *manage
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, create, delete]
---
{{ include "xfam.binding" (dict "root" . "kind" "Role" "role" $name "account" $name) }}
