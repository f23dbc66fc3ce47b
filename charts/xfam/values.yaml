image:
  # `xfam install` builds the image, pushes it to your registry and sets these.
  repository: xfam
  # The chart's appVersion when empty.
  tag: ''
  digest: ''
  # The base image that `xfam install` built on, and builds on again at an upgrade. The chart does not read it.
  base: ''
  pullPolicy: IfNotPresent

# Secrets for xfam's image. They also reach every package and every provider's pod.
imagePullSecrets: []

# Share no object with Crossplane's chart, and leave it the packages that xfam is not given, even while it is stopped.
besideCrossplane: false

# The Providers that xfam takes from a running Crossplane: labelled (with xfam.dev/managed=true) or all.
manageProviders: labelled

# Whether to create the ClusterRoles crossplane-admin, -edit, -view and -browse: true, false or auto. `auto` creates them
# if Helm can see that Crossplane's chart has not. Argo CD cannot see that, so set true there if you have no Crossplane.
aggregatedRoles: auto

# Refuses to delete a package, CRD, XRD, Composition or Function that is in use. Every replica of the manager serves it.
deletionGuard:
  enabled: true
  # The API server must be able to reach the manager's pods on this port.
  port: 9443

# One replica works; the others wait for its lease.
replicas: 1

provider:
  # Images to install, each with its registry and its tag or digest.
  packages: []
  # Globs for the activation policy `default`. With no policy, every kind is installed.
  defaultActivations: []

configuration:
  packages: []

rbacManager:
  # It runs under its own account, the only one that may escalate and bind.
  deploy: true
  replicas: 1
  # What a provider may do with its family's other kinds: write or read.
  familyAccess: write
  # Without the RBAC manager, the roles from `xfam rbac` let xfam count a provider's objects. These API groups may be
  # listed even before those roles are applied.
  listGroupsWhenOff: []

# As in {ActivationRules: true}.
featureGates: {}

# A key of a ConfigMap with more CAs to trust for registries.
registryCaBundleConfig:
  name: ''
  key: ca-bundle.crt

# More CAs to trust for registries, as PEM text. Both this and the ConfigMap above apply.
registryCaBundle: ''

# For registries. The URLs are stored in a Secret. The API server is always reached directly.
proxy:
  https: ''
  http: ''
  noProxy: ''

packageCache:
  # What xfam keeps at most. The volume allows twice that, for downloads under way.
  sizeMi: 1024
  # A PersistentVolumeClaim to use in place of an emptyDir. The Deployment's strategy then becomes Recreate.
  pvc: ''

metrics:
  # Adds the prometheus.io annotations. The port is always served.
  scrape: true

probes:
  liveness: { periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6 }
  readiness: { periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3 }

resources:
  requests: { cpu: 100m, memory: 128Mi }
  limits: { memory: 384Mi }

# These meet the restricted Pod Security Standard. On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

serviceAccount:
  # For cloud identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

# More flags and variables for `xfam run`, and volumes for files that they name. The RBAC manager gets none of these.
args: []
env: []
volumes: []
volumeMounts: []

podAnnotations: {}
priorityClassName: ''
nodeSelector: {}
tolerations: []
affinity: {}
