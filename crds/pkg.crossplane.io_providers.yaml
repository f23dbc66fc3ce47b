# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providers.pkg.crossplane.io
spec:
  group: pkg.crossplane.io
  scope: Cluster
  names:
    kind: Provider
    listKind: ProviderList
    plural: providers
    singular: provider
    categories:
      - crossplane
      - pkg
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: INSTALLED
          type: string
          jsonPath: .status.conditions[?(@.type=='Installed')].status
        - name: HEALTHY
          type: string
          jsonPath: .status.conditions[?(@.type=='Healthy')].status
        - name: PACKAGE
          type: string
          jsonPath: .spec.package
        - name: STATE
          type: string
          jsonPath: .status.conditions[?(@.type=='Ready')].reason
        - name: RUNTIME
          type: string
          jsonPath: .status.conditions[?(@.type=='RuntimeActive')].reason
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: 'Installs a provider package: its CRDs, its runtime and its dependencies.'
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
              properties:
                package:
                  type: string
                  description: The OCI image of the package.
                  x-kubernetes-validations:
                    - rule: self.matches('^[^./]+([.][^./]+)+(/[^/:@]+)+(:[^:@]+(@sha256.+)?|@sha256.+)$')
                      message: must name a registry, a repository and a tag or digest, as in registry.example.com/org/name:v1
                revisionActivationPolicy:
                  default: Automatic
                  description: Automatic activates each new revision. Manual stages it until its desiredState is set to Active.
                  type: string
                revisionHistoryLimit:
                  default: 1
                  description: How many earlier revisions to keep. 0 keeps all.
                  type: integer
                  format: int64
                packagePullPolicy:
                  default: IfNotPresent
                  description: IfNotPresent looks a tag up once, Always every minute. With Never, only the package cache is used.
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
                ignoreCrossplaneConstraints:
                  default: false
                  description: Install the package even if it asks for another version of Crossplane.
                  type: boolean
                skipDependencyResolution:
                  default: false
                  description: Neither install nor wait for dependencies.
                  type: boolean
                commonLabels:
                  description: Labels for every object that the package installs.
                  type: object
                  additionalProperties:
                    type: string
                commonAnnotations:
                  description: Annotations for every object that the package installs.
                  type: object
                  additionalProperties:
                    type: string
                runtimeConfigRef:
                  description: The DeploymentRuntimeConfig that the runtime starts from.
                  default:
                    name: default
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
            status:
              type: object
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
                currentRevision:
                  description: The revision that runs, or the staged revision if none runs.
                  type: string
                currentIdentifier:
                  description: The last spec.package that was resolved.
                  type: string
                resolvedPackage:
                  description: The image after ImageConfig rewrites.
                  type: string
                appliedImageConfigRefs:
                  description: The ImageConfigs that applied, and what each did.
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - reason
                    properties:
                      name:
                        type: string
                      reason:
                        type: string
          required:
            - spec
