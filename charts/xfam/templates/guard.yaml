{{- if .Values.deletionGuard.enabled -}}
{{- $name := include "xfam.name" . -}}
{{- $service := dict "name" "xfam-guard" "namespace" .Release.Namespace "port" (int .Values.deletionGuard.port) -}}
apiVersion: v1
kind: Service
metadata:
  name: xfam-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
spec:
  selector:
    app.kubernetes.io/name: xfam
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
    app.kubernetes.io/component: manager
  ports:
    - { name: guard, port: {{ $service.port }}, targetPort: guard }
---
# The manager writes its certificate into this Secret, and the caBundle into the webhooks below.
apiVersion: v1
kind: Secret
metadata:
  name: xfam-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "xfam.labels" . | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: xfam-guard
  labels: {{- include "xfam.labels" . | nindent 4 }}
webhooks:
  {{- /* The two entries differ only in the last condition, and in what happens while xfam is down. */}}
  {{- range $webhook, $failurePolicy := dict "deletions" "Fail" "cleanups" "Ignore" }}
  - name: {{ $webhook }}.guard.xfam.dev
    failurePolicy: {{ $failurePolicy }}
    clientConfig: { service: {{ toJson $service }} }
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 25
    rules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ['*']
        resources: [customresourcedefinitions]
        operations: [DELETE]
      - apiGroups: [apiextensions.crossplane.io]
        apiVersions: ['*']
        resources: [compositeresourcedefinitions, compositions]
        operations: [DELETE]
      - apiGroups: [pkg.crossplane.io]
        apiVersions: ['*']
        resources: [providers, configurations, functions, providerrevisions, configurationrevisions]
        operations: [DELETE]
      - apiGroups: [xfam.dev]
        apiVersions: ['*']
        resources: [providerfamilies]
        operations: [DELETE]
    # The API server evaluates these itself. A deletion that fails one of them never depends on xfam.
    matchConditions:
      - name: not-terminating-already
        expression: oldObject != null && !has(oldObject.metadata.deletionTimestamp)
      # Deleting one of the listed CRDs would delete every package or definition of its kind without admission.
      - name: not-an-unrelated-crd
        expression: >-
          request.resource.resource != 'customresourcedefinitions'
          || oldObject.metadata.?labels[?'state.xfam.dev/package'].hasValue()
          || oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.apiVersion.matches('^(pkg|apiextensions)[.]crossplane[.]io/') && !owner.kind.startsWith('Function'))
          || oldObject.metadata.name.matches('^(provider|configuration|function)(revision)?s[.]pkg[.]crossplane[.]io$')
          || oldObject.metadata.name.matches('^(compositions|compositionrevisions|(composite|managed)resourcedefinitions)[.]apiextensions[.]crossplane[.]io$')
      - name: not-annotated-delete
        expression: oldObject.metadata.?annotations[?'xfam.dev/on-delete'].orValue('') != 'Delete'
      # Orphan counts only where xfam's finalizer, or the request's own propagation policy, keeps the objects.
      - name: not-orphaning
        expression: >-
          !(oldObject.metadata.?annotations[?'xfam.dev/on-delete'].orValue('') == 'Orphan'
          && (request.resource.resource == 'providerfamilies'
          || 'xfam.dev/protect-objects' in oldObject.metadata.?finalizers.orValue([])
          || (request.resource.resource in ['providers', 'configurations', 'functions']
          && has(request.options.propagationPolicy) && request.options.propagationPolicy == 'Orphan')))
      # The manager counts objects itself before it deletes anything.
      - name: not-by-xfam
        expression: request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:{{ $name }}'
      # These must finish while xfam is down: Crossplane's deletion of an old revision during an upgrade, its deletion of
      # a deleted XRD's CRDs, and the garbage collection of a deleted package. The collector is known by its usual
      # user names or, where a distribution gives it another, by the resourceVersion precondition that it sends.
      - name: {{ if eq $webhook "deletions" }}not-{{ end }}routine-cleanup
        expression: >-
          {{ if eq $webhook "deletions" }}!{{ end }}(oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.apiVersion.matches('^(pkg|apiextensions)[.]crossplane[.]io/')
          && ((request.resource.resource.endsWith('revisions') && oldObject.spec.?desiredState.orValue('') != 'Active')
          || (owner.kind == 'CompositeResourceDefinition' && request.userInfo.username.endsWith(':crossplane'))
          || request.userInfo.username in ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager']
          || (has(request.options.preconditions) && has(request.options.preconditions.resourceVersion)
          && !oldObject.metadata.ownerReferences.exists(anchor, anchor.kind == 'Namespace')))))
  {{- end }}
  # status, doctor and the manager's metrics test the guard with a dry run that puts this label on its Service.
  - name: probe.guard.xfam.dev
    failurePolicy: Fail
    clientConfig: { service: {{ toJson $service }} }
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 3
    objectSelector:
      matchLabels: { xfam.dev/guard-probe: 'true' }
    rules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [services]
        operations: [UPDATE]
    matchConditions:
      - name: dry-run
        expression: request.?dryRun.orValue(false)
{{- end }}
