{{/* A ServiceAccount and its Deployment. Takes root, name, component, replicas, recreate, annotations, checksums, guardPort, args, env, volumes and mounts. */}}
{{- define "xfam.workload" -}}
{{- $values := .root.Values -}}
{{- $selector := dict "app.kubernetes.io/name" "xfam" "app.kubernetes.io/instance" .root.Release.Name "app.kubernetes.io/component" .component -}}
{{- $gates := list -}}
{{- range $gate, $on := $values.featureGates }}{{ $gates = append $gates (print (ternary "+" "-" $on) $gate) }}{{ end -}}
{{- $scrape := ternary (dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080") dict $values.metrics.scrape -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "xfam.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "xfam.labels" .root | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  {{- if .recreate }}
  # A ReadWriteOnce volume attaches to one node, so the old pod must end before the new one can start.
  strategy: { type: Recreate }
  {{- else }}
  # The defaults are written out, so that server-side apply removes them on a change to Recreate.
  strategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 25%, maxUnavailable: 25% } }
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{- include "xfam.labels" .root | nindent 8 }}
        app.kubernetes.io/component: {{ .component }}
      annotations: {{ merge dict $values.podAnnotations $scrape (.checksums | default dict) | toJson }}
    spec:
      serviceAccountName: {{ .name }}
      # A Service named `metrics` would otherwise set METRICS_PORT.
      enableServiceLinks: false
      securityContext: {{ toJson $values.podSecurityContext }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $selector }}
      containers:
        - name: xfam
          {{- with $values.image }}
          image: "{{ .repository }}:{{ .tag | default $.root.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: {{- concat (list "run" "--leader-election=true") .args | toYaml | nindent 12 }}
          env:
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: POD_SERVICE_ACCOUNT
              valueFrom: { fieldRef: { fieldPath: spec.serviceAccountName } }
            - name: XFAM_FEATURE_GATES
              value: {{ join "," $gates | quote }}
            {{- range .env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: metrics, containerPort: 8080 }
            - { name: health, containerPort: 8081 }
            {{- with .guardPort }}
            - { name: guard, containerPort: {{ . }} }
            {{- end }}
          livenessProbe: {{ merge (dict "httpGet" (dict "path" "/healthz" "port" "health")) $values.probes.liveness | toJson }}
          readinessProbe: {{ merge (dict "httpGet" (dict "path" "/readyz" "port" "health")) $values.probes.readiness | toJson }}
          resources: {{ toJson $values.resources }}
          securityContext: {{ toJson $values.securityContext }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end -}}
