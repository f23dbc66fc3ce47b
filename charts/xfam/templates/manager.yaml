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

{{- $env := .Values.env -}}
{{- range $variable, $value := dict "HTTPS_PROXY" .Values.proxy.https "HTTP_PROXY" .Values.proxy.http "NO_PROXY" .Values.proxy.noProxy -}}
{{- if $value }}{{ $env = append $env (dict "name" $variable "value" $value) }}{{ end -}}
{{- end -}}

{{ include "xfam.workload" (dict "root" . "name" $name "component" "manager" "replicas" .Values.replicas "annotations" .Values.serviceAccount.annotations "args" (concat $args .Values.args) "env" $env "volumes" $volumes "mounts" $mounts) }}
