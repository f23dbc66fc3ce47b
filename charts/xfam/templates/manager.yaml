{{- $name := include "xfam.name" . -}}
{{- $args := list "--only=packages,families" -}}
{{- range .Values.provider.packages }}{{ $args = append $args (print "--provider=" .) }}{{ end -}}
{{- range .Values.configuration.packages }}{{ $args = append $args (print "--configuration=" .) }}{{ end -}}
{{- range .Values.provider.defaultActivations }}{{ $args = append $args (print "--activation=" .) }}{{ end -}}
{{- if and .Values.besideCrossplane (gt (len $args) 1) -}}
{{- fail "With besideCrossplane, Crossplane installs packages: list packages and activations in its chart." -}}
{{- end -}}

{{- $args = append $args (print "--manage-providers=" (.Values.manageProviders | default "labelled")) -}}
{{- if .Values.besideCrossplane }}{{ $args = append $args "--beside-crossplane=true" }}{{ end -}}
{{- if .Values.rbacManager.deploy }}{{ $args = append $args "--wait-for-rbac=true" }}{{ end -}}
{{- $guardPort := ternary (int .Values.deletionGuard.port) 0 .Values.deletionGuard.enabled -}}
{{- with $guardPort }}{{ $args = append $args (print "--guard-port=" .) }}{{ end -}}

{{- $size := int .Values.packageCache.sizeMi -}}
{{- $args = concat $args (list "--cache-dir=/cache/xfam" (printf "--cache-size=%dMi" $size)) -}}
{{- $cache := dict "name" "cache" "emptyDir" (dict "sizeLimit" (printf "%dMi" (mul 2 $size))) -}}
{{- with .Values.packageCache.pvc }}{{ $cache = dict "name" "cache" "persistentVolumeClaim" (dict "claimName" .) }}{{ end -}}
{{- $volumes := prepend .Values.volumes $cache -}}
{{- $mounts := prepend .Values.volumeMounts (dict "name" "cache" "mountPath" "/cache") -}}

{{- with .Values.registryCaBundleConfig }}{{ if .name -}}
{{- $volumes = append $volumes (dict "name" "registry-ca" "configMap" (dict "name" .name)) -}}
{{- $mounts = append $mounts (dict "name" "registry-ca" "mountPath" "/certs" "readOnly" true) -}}
{{- $args = append $args (print "--ca-bundle-path=/certs/" .key) -}}
{{- end }}{{ end -}}

{{- $env := prepend .Values.env (dict "name" "XFAM_MEMORY_LIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory"))) -}}
{{- $checksums := dict -}}
{{- with .Values.registryCaBundle }}
{{- $volumes = append $volumes (dict "name" "registry-ca-bundle" "configMap" (dict "name" (print $name "-registry-ca"))) -}}
{{- $mounts = append $mounts (dict "name" "registry-ca-bundle" "mountPath" "/etc/xfam/certs" "readOnly" true) -}}
{{- $env = append $env (dict "name" "NODE_EXTRA_CA_CERTS" "value" "/etc/xfam/certs/ca-bundle.crt") -}}
{{- $_ := set $checksums "checksum/registry-ca" (sha256sum .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-registry-ca
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "xfam.labels" $ | nindent 4 }}
data:
  ca-bundle.crt: {{ quote . }}
---
{{- end }}

{{- /* A proxy's URL may hold a password, so it goes in a Secret. */ -}}
{{- $proxies := dict -}}
{{- range $variable, $url := dict "HTTPS_PROXY" .Values.proxy.https "HTTP_PROXY" .Values.proxy.http }}{{ if $url -}}
{{- $_ := set $proxies $variable (b64enc $url) -}}
{{- $env = append $env (dict "name" $variable "valueFrom" (dict "secretKeyRef" (dict "name" (print $name "-proxy") "key" $variable))) -}}
{{- end }}{{ end -}}
{{- with .Values.proxy.noProxy }}{{ $env = append $env (dict "name" "NO_PROXY" "value" .) }}{{ end -}}
{{- with $proxies }}
{{- /* The Helm revision restarts the pod for a new URL. A hash of the URL would let a reader guess the password. */ -}}
{{- $hosts := regexReplaceAll "[^/ ]*@" (print $.Values.proxy.https " " $.Values.proxy.http) "" -}}
{{- $_ := set $checksums "checksum/proxy" (sha256sum (print $hosts $.Release.Revision)) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-proxy
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "xfam.labels" $ | nindent 4 }}
data: {{ toJson . }}
---
{{- end }}
{{ include "xfam.workload" (dict "root" . "name" $name "component" "manager" "replicas" .Values.replicas "recreate" .Values.packageCache.pvc "annotations" .Values.serviceAccount.annotations "checksums" $checksums "guardPort" $guardPort "args" (concat $args .Values.args) "env" $env "volumes" $volumes "mounts" $mounts) }}
