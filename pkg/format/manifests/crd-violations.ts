// Checks a manifest against a cluster's own CRD, which differs between xfam and the versions of Crossplane.
import type { CustomResourceDefinition, JsonSchema } from '../../../apis/crd.ts';
import { packageReferenceProblem } from '../../../apis/package.ts';
import { listOf } from '../../util/text.ts';
import { isMapping, valueAt } from './document.ts';
import type { Manifest } from './objects.ts';
import { describePath, type FileProblem, type Path } from './problems.ts';
import { describeInvalidChoice } from './strict.ts';

type Violation = readonly [path: Path, message: string];

/**
 * Lists what the API server would refuse or drop. Types are not checked again, as they are the same in every version.
 */
export function crdViolations({ written, document }: Manifest, crd: CustomResourceDefinition): FileProblem[] {
  const served = crd.spec.versions.filter((version) => version.served);
  const version = served.find(({ name }) => written.apiVersion === `${crd.spec.group}/${name}`);
  const names = listOf(served.map(({ name }) => `${crd.spec.group}/${name}`));
  const violations: Violation[] = version
    ? findViolations(written, version.schema?.openAPIV3Schema ?? {}, [])
    : [[['apiVersion'], `The cluster serves ${written.kind} only as ${names}.`]];
  return violations.map(([path, message]) => ({ ...document.locate(path), message }));
}

/** Finds missing required fields, unknown fields, invalid enum values and a short spec.package, at any depth. */
function findViolations(value: unknown, schema: JsonSchema, path: Path): Violation[] {
  const field = describePath(path);
  if (Array.isArray(value)) {
    return value.flatMap((item, index) => findViolations(item, schema.items ?? {}, [...path, index]));
  }
  if (!isMapping(value)) {
    if (schema.enum && !schema.enum.includes(value)) {
      return [[path, describeInvalidChoice(field, value, schema.enum.map(String))]];
    }
    // xfam and Crossplane 2 have one CEL rule here, which refuses short names. Crossplane 1 has none.
    const hasRule = field === 'spec.package' && schema['x-kubernetes-validations'] !== undefined;
    const problem = hasRule && !String(value).includes('{') && packageReferenceProblem(String(value));
    return problem ? [[path, `${field} ${problem}.`]] : [];
  }
  const { properties, additionalProperties, required = [] } = schema;
  const missing = required
    .filter((key) => valueAt(value, [key]) === undefined && properties?.[key]?.default === undefined)
    .map((key): Violation => {
      const hint = key === 'selector' ? ' "selector: {}" is enough.' : '';
      return [path, `${describePath([...path, key])} is missing, and the cluster's CRD requires it.${hint}`];
    });
  const nested = Object.entries(value).flatMap(([key, inner]): Violation[] => {
    const known = properties && Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
    if (typeof known === 'object') return findViolations(inner, known, [...path, key]);
    if (known || !properties || schema['x-kubernetes-preserve-unknown-fields']) return [];
    const remedy =
      key === 'controllerConfigRef'
        ? 'Only Crossplane 1 has ControllerConfigs. Use runtimeConfigRef; xfam doctor --fix converts a ControllerConfig.'
        : 'Remove it, or upgrade the package manager first.';
    return [[[...path, key], `The cluster's CRD has no field ${describePath([...path, key])}. ${remedy}`]];
  });
  return [...missing, ...nested];
}
