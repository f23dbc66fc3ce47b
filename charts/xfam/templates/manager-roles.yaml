{{- $name := include "xfam.name" . -}}
{{- $base := printf "%s:system:aggregate-to-crossplane" $name -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $base }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
rules:
  {{- include "xfam.startRules" . | nindent 2 }}
  {{- include "xfam.standbyRules" . | nindent 2 }}
  - apiGroups: [xfam.dev, pkg.crossplane.io, apiextensions.crossplane.io, ops.crossplane.io]
    resources: ['*']
    verbs: [get, list, watch]
  - apiGroups: [xfam.dev]
    resources: [providerfamilies, providerfamilies/status, providerfamilies/finalizers, activationrules/status]
    verbs: &change [update, patch]
  # Packages, their revisions and the Lock. Beside Crossplane, Configurations stay with Crossplane.
  - apiGroups: [pkg.crossplane.io]
    resources: [providers, providerrevisions{{ if not .Values.besideCrossplane }}, configurations, configurationrevisions{{ end }}]
    verbs: &write [create, update, patch, delete]
  - apiGroups: [pkg.crossplane.io]
    resources:
      - locks
      - locks/status
      {{- range $kind := ternary (list "provider") (list "provider" "configuration") .Values.besideCrossplane }}
      - {{ $kind }}s/status
      - {{ $kind }}s/finalizers
      - {{ $kind }}revisions/status
      - {{ $kind }}revisions/finalizers
      {{- end }}
    verbs: *change
  - apiGroups: [pkg.crossplane.io]
    resources: [locks{{ if not .Values.besideCrossplane }}, deploymentruntimeconfigs{{ end }}]
    verbs: [create]
  # What Providers install.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: *write
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, list, watch, create, update, patch, delete]
  # A handover deletes Crossplane's ManagedResourceDefinitions and keeps their CRDs.
  - apiGroups: [apiextensions.crossplane.io]
    resources: [managedresourcedefinitions]
    verbs: [patch, delete]
  - apiGroups: [apiextensions.crossplane.io]
    resources: [managedresourceactivationpolicies, managedresourceactivationpolicies/status]
    verbs: *write
  {{- if not .Values.besideCrossplane }}
  # What Configurations install.
  - apiGroups: [apiextensions.crossplane.io]
    resources: [compositeresourcedefinitions, compositions]
    verbs: *write
  - apiGroups: [ops.crossplane.io]
    resources: [operations, cronoperations, watchoperations]
    verbs: *write
  {{- end }}
  # To learn whether an image can be tried before a cutover, and whether a provider has its permissions.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # To see whether a provider's ServiceAccount is bound, by an RBAC manager or by a user.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list]
  # The policies that keep Crossplane off xfam's Providers. A creation cannot be limited to a name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: &policies [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: *policies
    resourceNames: [xfam-providers, xfam-labelled-providers]
    verbs: [get, list, watch, update, delete]
  {{- if and (not .Values.rbacManager.deploy) (not .Values.besideCrossplane) .Values.rbacManager.listGroupsWhenOff }}
  # To count objects before the roles from `xfam rbac` are applied.
  - apiGroups: {{ toJson .Values.rbacManager.listGroupsWhenOff }}
    resources: ['*']
    verbs: [list]
  {{- end }}
---
{{ include "xfam.binding" (dict "root" . "kind" "ClusterRole" "role" $base "account" $name) }}
---
# The manager's rights on the providers' kinds. It can delete no managed resource.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    # To count and check the objects of every provider and XRD.
    - matchLabels: { rbac.crossplane.io/aggregate-to-view: 'true' }
    # To migrate the storage of its own Providers' objects, and to prove that a closed CRD refuses new ones.
    - matchLabels: { xfam.dev/aggregate-to-manager: 'true' }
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
  {{- include "xfam.leaseRules" (list "xfam-packages" "xfam-families") | nindent 2 }}
  # Clusters that enforce owner references, as OpenShift does, require `delete` to change a Secret's owners.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [serviceaccounts, services]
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
  # To quote the last line of a provider that crashed.
  - apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
---
{{ include "xfam.binding" (dict "root" . "kind" "Role" "role" $name "account" $name) }}
