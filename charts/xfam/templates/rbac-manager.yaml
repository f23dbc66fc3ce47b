{{- if .Values.rbacManager.deploy -}}
{{- $name := printf "%s-rbac-manager" (include "xfam.name" .) -}}
{{- $args := list "--only=rbac" (print "--family-access=" .Values.rbacManager.familyAccess) -}}
{{ include "xfam.workload" (dict "root" . "name" $name "component" "rbac-manager" "replicas" .Values.rbacManager.replicas "args" $args) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
rules:
  {{- include "xfam.startRules" . | nindent 2 }}
  {{- include "xfam.standbyRules" . | nindent 2 }}
  - apiGroups: [pkg.crossplane.io]
    resources: [providerrevisions, deploymentruntimeconfigs, imageconfigs]
    verbs: [get, list, watch]
  - apiGroups: [xfam.dev]
    resources: [packagealiases]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.crossplane.io]
    resources: [managedresourcedefinitions, compositeresourcedefinitions]
    verbs: [get, list, watch]
  # Some clusters ask for this before an owner reference may block deletion.
  - apiGroups: [pkg.crossplane.io, apiextensions.crossplane.io]
    resources: [providerrevisions/finalizers, compositeresourcedefinitions/finalizers]
    verbs: [update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [get, list, watch, create, update, delete, escalate, bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, watch, create, update, delete]
---
{{ include "xfam.binding" (dict "root" . "kind" "ClusterRole" "role" $name "account" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
rules:
  {{- include "xfam.leaseRules" (list "xfam-rbac") | nindent 2 }}
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
---
{{ include "xfam.binding" (dict "root" . "kind" "Role" "role" $name "account" $name) }}
{{- end }}
