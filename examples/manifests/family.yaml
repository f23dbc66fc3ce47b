# Three services and their config provider, at one version and with one runtime config.
apiVersion: xfam.dev/v1alpha1
kind: ProviderFamily
metadata:
  name: aws
spec:
  package: xpkg.crossplane.io/crossplane-contrib/provider-aws-{service}
  version: '~v2.6'
  services: [s3, ec2, rds]
  runtimeConfigRef:
    name: aws
---
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: aws
spec:
  deploymentTemplate:
    spec:
      selector: {}
      template:
        spec:
          containers:
            - name: package-runtime
              resources:
                requests:
                  memory: 256Mi
