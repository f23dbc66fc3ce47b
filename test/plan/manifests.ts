// Manifests for the tests of `plan` and `apply`.
import type { JsonSchema } from '../../apis/crd.ts';

export function provider(name: string, reference: string, spec: object = {}, annotations?: object) {
  return {
    apiVersion: 'pkg.crossplane.io/v1',
    kind: 'Provider',
    metadata: { name, annotations },
    spec: { package: reference, ...spec },
  };
}

export function family(name: string, spec: object) {
  return { apiVersion: 'xfam.dev/v1alpha1', kind: 'ProviderFamily', metadata: { name }, spec };
}

export function runtimeConfig(name: string, replicas: number, memory: string) {
  const containers = [{ name: 'package-runtime', resources: { requests: { memory } } }];
  const spec = { deploymentTemplate: { spec: { replicas, selector: {}, template: { spec: { containers } } } } };
  return { apiVersion: 'pkg.crossplane.io/v1beta1', kind: 'DeploymentRuntimeConfig', metadata: { name }, spec };
}

export function stream(objects: readonly object[]): string {
  return objects.map((object) => `---\n${JSON.stringify(object)}\n`).join('');
}

/** A spec of these text fields and no others. */
export function schemaWith(...fields: readonly string[]): JsonSchema {
  const properties = Object.fromEntries(fields.map((field) => [field, { type: 'string' }]));
  return { type: 'object', properties: { spec: { type: 'object', properties } } };
}
