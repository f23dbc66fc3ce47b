# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: activationrules.xfam.dev
spec:
  group: xfam.dev
  scope: Cluster
  names:
    kind: ActivationRule
    listKind: ActivationRuleList
    plural: activationrules
    singular: activationrule
    categories:
      - xfam
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: READY
          type: string
          jsonPath: .status.conditions[?(@.type=='Ready')].status
        - name: SATISFIED
          type: string
          jsonPath: .status.conditions[?(@.type=='Satisfied')].status
        - name: ENFORCEMENT
          type: string
          jsonPath: .spec.enforcement
        - name: DRY-RUN
          type: string
          jsonPath: .spec.dryRun
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: Holds revisions back until the things that they need are ready.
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
                - selector
                - requires
              properties:
                selector:
                  type: object
                  x-kubernetes-validations:
                    - rule: |-
                        !has(self.matchLabels) || !has(self.matchExpressions) || self.matchExpressions.all(e,
                          !(e.key in self.matchLabels) || e.operator == 'Exists' ||
                          (e.operator != 'DoesNotExist' && has(e.values) && (self.matchLabels[e.key] in e.values) == (e.operator == 'In')))
                      message: matchExpressions rule out what matchLabels ask for
                    - rule: |-
                        !has(self.matchExpressions) || self.matchExpressions.all(a, self.matchExpressions.all(b,
                          a.key != b.key || (a.operator == 'Exists' ? b.operator != 'DoesNotExist' :
                          a.operator != 'In' || !has(a.values) || b.operator == 'Exists' ||
                          (b.operator != 'DoesNotExist' && has(b.values) && a.values.exists(v, (v in b.values) == (b.operator == 'In'))))))
                      message: two matchExpressions rule each other out
                  description: Selects revisions by their labels. An empty one selects all.
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        type: string
                        maxLength: 63
                    matchExpressions:
                      maxItems: 8
                      type: array
                      items:
                        type: object
                        required:
                          - key
                          - operator
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            maxItems: 16
                            type: array
                            items:
                              type: string
                              maxLength: 63
                requires:
                  minItems: 1
                  maxItems: 16
                  type: array
                  description: All must be met. A missing object or condition is unmet.
                  x-kubernetes-validations:
                    - rule: |-
                        self.all(a, self.all(b, a.status == b.status || !has(a.condition) || !has(b.condition) ||
                          a.condition != b.condition || a.name != b.name || a.kind != b.kind || a.apiVersion != b.apiVersion ||
                          (has(a.__namespace__) ? a.__namespace__ : '') != (has(b.__namespace__) ? b.__namespace__ : '')))
                      message: two requirements ask for different statuses of one condition
                  items:
                    type: object
                    required:
                      - apiVersion
                      - kind
                      - name
                    x-kubernetes-validations:
                      - rule: has(self.condition) || self.status == 'True'
                        message: a status needs a condition
                    properties:
                      apiVersion:
                        type: string
                        minLength: 1
                        maxLength: 317
                        pattern: ^([a-z0-9][-a-z0-9.]*[/])?[a-z0-9][-a-z0-9]*$
                      kind:
                        type: string
                        minLength: 1
                        maxLength: 63
                      namespace:
                        description: For a namespaced kind. The manager's own unless given.
                        type: string
                        minLength: 1
                        maxLength: 63
                        pattern: ^[a-z0-9][-a-z0-9]*$
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      condition:
                        description: The type of a status condition. Without one, the object need only exist.
                        type: string
                        minLength: 1
                        maxLength: 316
                      status:
                        default: 'True'
                        description: The status that the condition must have.
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                enforcement:
                  default: BootstrapOnly
                  description: BootstrapOnly holds a revision until it first starts. Continuous also scales its runtime to zero.
                  type: string
                  enum:
                    - BootstrapOnly
                    - Continuous
                gracePeriod:
                  default: 30s
                  description: How long requirements may be unmet before Continuous acts.
                  type: string
                  minLength: 1
                  maxLength: 32
                  pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                dryRun:
                  default: false
                  description: Only report what the rule would hold.
                  type: boolean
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
                unmetSince:
                  description: When the grace period began.
                  type: string
                  format: date-time
                requirements:
                  description: One entry for each of spec.requires.
                  type: array
                  items:
                    type: object
                    required:
                      - requirement
                      - met
                    properties:
                      requirement:
                        type: string
                      met:
                        type: boolean
                      message:
                        type: string
                revisions:
                  description: The selected revisions that run, or that would run next.
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - state
                    properties:
                      name:
                        type: string
                      uid:
                        type: string
                      state:
                        type: string
                        enum:
                          - Released
                          - Held
                          - InGracePeriod
                          - Suspended
                          - WouldHold
                          - WouldSuspend
                        description: >-
                          What the rule does to the revision. Released means that it may run; under BootstrapOnly that
                          is final.
                      bootstrapped:
                        description: True once the rule has let the revision start.
                        type: boolean
          required:
            - spec
