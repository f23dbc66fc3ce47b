# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerfamilies.xfam.dev
spec:
  group: xfam.dev
  scope: Cluster
  names:
    kind: ProviderFamily
    listKind: ProviderFamilyList
    plural: providerfamilies
    singular: providerfamily
    categories:
      - xfam
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: HEALTHY
          type: string
          jsonPath: .status.conditions[?(@.type=='Healthy')].status
        - name: STATE
          type: string
          jsonPath: .status.conditions[?(@.type=='Ready')].reason
        - name: VERSION
          type: string
          jsonPath: .status.version
        - name: MEMBERS
          type: string
          jsonPath: .status.healthyMembers
        - name: CRDS
          type: string
          jsonPath: .status.crds
        - name: PACKAGE
          type: string
          jsonPath: .spec.package
          priority: 1
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps one Provider for each service, and the config provider, at one version.
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name labels the members, so it can have 63 characters at most
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required:
                - package
                - version
                - services
              x-kubernetes-validations:
                - rule: '!has(self.rollout) || !has(self.rollout.canary) || self.rollout.canary in self.services'
                  message: rollout.canary must be one of the services
              properties:
                package:
                  type: string
                  maxLength: 512
                  description: A repository with {service} in it, and no tag.
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches('^[^./{}]+([.][^./{}]+)+(/([a-z0-9._-]|[{]service[}])+)+$') &&
                        self.contains('{service}')
                      message: >-
                        must be a repository with {service} in its path and no tag, as in
                        registry.example.com/org/provider-{service}
                version:
                  type: string
                  minLength: 1
                  maxLength: 512
                  description: >-
                    A constraint. The highest version at which every member exists is taken, and kept while it meets the
                    constraint and has every service.
                services:
                  minItems: 1
                  maxItems: 1000
                  type: array
                  description: >-
                    What takes the place of {service}. The Provider of a removed service is deleted once its CRDs have
                    no objects.
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    maxLength: 128
                    pattern: ^[a-z0-9]([a-z0-9._-]*[a-z0-9])?$
                kinds:
                  description: >-
                    Globs over CRD names. Members with safe-start get only these kinds and those that a policy names,
                    whatever a catch-all says.
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 253
                rollout:
                  description: How an upgrade reaches the members that xfam manages.
                  type: object
                  properties:
                    steps:
                      description: False moves all members at once. Each is still tried, and rolled back alone.
                      type: boolean
                    canary:
                      description: >-
                        The service that moves first. By default, the one with the fewest Synced resources, and at least
                        one.
                      type: string
                      maxLength: 128
                    wait:
                      description: How long each step's resources must stay Synced, such as 5m. By default 30s.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+[smh])+$
                    tolerance:
                      description: The share of a member's Synced resources that may fail, such as 10%. By default 5%.
                      type: string
                      pattern: ^(100|[0-9]{1,2}([.][0-9]{1,3})?)%$
                sleepAfter:
                  description: >-
                    A member whose kinds have all been empty for this long, such as 30m, has no pod until its next
                    object.
                  type: string
                  maxLength: 32
                  pattern: ^(\d+(\.\d+)?(ms|s|m|h))+$
                runtimeConfigRef:
                  description: The DeploymentRuntimeConfig of every member's runtime.
                  type: object
                  required:
                    - name
                  properties:
                    name:
                      type: string
                    apiVersion:
                      default: pkg.crossplane.io/v1beta1
                      type: string
                    kind:
                      default: DeploymentRuntimeConfig
                      type: string
                packagePullSecrets:
                  description: Secrets in the manager's namespace that hold credentials for the registry.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        default: ''
                        type: string
                packagePullPolicy:
                  description: As on a Provider.
                  type: string
                  enum:
                    - IfNotPresent
                    - Always
                    - Never
                revisionActivationPolicy:
                  description: As on a Provider.
                  type: string
                  enum:
                    - Automatic
                    - Manual
                revisionHistoryLimit:
                  description: As on a Provider.
                  type: integer
                  format: int64
                  minimum: 0
                ignoreCrossplaneConstraints:
                  description: As on a Provider.
                  type: boolean
                commonLabels:
                  description: Labels for every object that a member installs.
                  type: object
                  additionalProperties:
                    type: string
                commonAnnotations:
                  description: Annotations for every object that a member installs.
                  type: object
                  additionalProperties:
                    type: string
            status:
              type: object
              default:
                observedGeneration: -1
              properties:
                conditions:
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        description: True, False or Unknown.
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        description: The generation of the spec that this condition describes.
                        type: integer
                        format: int64
                observedGeneration:
                  type: integer
                  format: int64
                version:
                  description: The version of every member. After a rollback, the one that they went back to.
                  type: string
                rollout:
                  description: Present while an upgrade is under way, or has stopped.
                  type: object
                  required:
                    - version
                    - step
                    - kind
                    - members
                    - waiting
                  properties:
                    version:
                      type: string
                    step:
                      type: integer
                      description: The number of the latest step that has started. 0 while the members are being checked.
                      format: int64
                    kind:
                      type: string
                      enum:
                        - checks
                        - shared
                        - canary
                        - wave
                    members:
                      type: array
                      description: The Providers of that step.
                      items:
                        type: string
                    waiting:
                      type: integer
                      description: How many Providers have not had their step yet.
                      format: int64
                choice:
                  description: A copy of what xfam chose, for when its annotation is taken off.
                  type: object
                  required:
                    - spec
                    - version
                    - shared
                  properties:
                    spec:
                      type: string
                      description: The hash of the spec that it was made for.
                    version:
                      type: string
                    shared:
                      type: array
                      description: The members that the services depend on, such as the config provider.
                      items:
                        type: string
                    names:
                      description: By repository, the name of the Provider of each member.
                      type: object
                      additionalProperties:
                        type: string
                members:
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - package
                      - healthy
                      - crds
                    properties:
                      name:
                        type: string
                        description: The name of its Provider.
                      package:
                        type: string
                      service:
                        description: Absent for a member that the services share, such as the config provider.
                        type: string
                      healthy:
                        type: boolean
                      crds:
                        type: integer
                        description: How many of its CRDs are installed.
                        format: int64
                      message:
                        description: Why it is not healthy, or why it has not left yet.
                        type: string
                healthyMembers:
                  description: Such as 3/4.
                  type: string
                crds:
                  description: How many CRDs the members have installed.
                  type: integer
                  format: int64
          required:
            - spec
