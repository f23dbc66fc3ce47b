// The kinds that a provider reads to resolve the references of a managed resource.
//
// crossplane-runtime's resolver (pkg/reference) reads the referenced kind only for a field that has a reference or a
// selector and either has no value yet or has the resolve policy Always. If that kind is not served the reconcile fails,
// even where the resolution policy is Optional.
import type { JsonSchema } from '../../../apis/crd.ts';
import { isMapping, valueAt } from '../../format/manifests/document.ts';
import type { KnownKind } from '../lifecycle/activation.ts';
import { isKind } from './needs.ts';

export interface Reference {
  readonly field: string;
  /** The field's description in the CRD schema, which usually names the referenced kind. */
  readonly description: string;
}

const SUFFIX = /(Refs?|Selector)$/;
/** Matches the descriptions that upjet generates, such as `Reference to a VPC in ec2 to populate vpcId.` */
const DESCRIBED = /^(?:References? to|Selector for) (?:a list of |an? )?(\w+)(?: in ([\w-]+))? to populate (\w+)/;

/**
 * Lists the reference and selector fields of a managed resource that its provider will resolve. For a stored object
 * (`isStored`), a reference whose value is already set is left out. For a manifest, every reference counts.
 */
export function unresolvedReferences(object: unknown, schema: JsonSchema | undefined, isStored: boolean): Reference[] {
  return ['forProvider', 'initProvider'].flatMap((part) =>
    findReferences(valueAt(object, ['spec', part]), schema?.properties?.['spec']?.properties?.[part], isStored),
  );
}

/** Walks `value` along its schema and collects the unresolved reference and selector fields. */
function findReferences(value: unknown, schema: JsonSchema | undefined, isStored: boolean): Reference[] {
  if (Array.isArray(value)) return value.flatMap((item) => findReferences(item, schema?.items, isStored));
  if (!isMapping(value) || !schema?.properties) return [];
  return Object.entries(schema.properties).flatMap(([field, inner]) => {
    const given = valueAt(value, [field]);
    if (!isSet(given)) return [];
    const description = inner.description?.replace(/\s+/g, ' ') ?? '';
    const described = DESCRIBED.exec(description);
    const hasPolicy = (inner.items ?? inner).properties?.['policy'] !== undefined;
    if (!SUFFIX.test(field) || !(described ?? hasPolicy)) return findReferences(given, inner, isStored);
    const stem = field.replace(SUFFIX, '');
    const hasValue = (described?.[3] ? [described[3]] : [stem, `${stem}s`]).some((name) =>
      isSet(valueAt(value, [name])),
    );
    const isAlways = [given].flat().some((one) => valueAt(one, ['policy', 'resolve']) === 'Always');
    return isStored && hasValue && !isAlways ? [] : [{ field, description }];
  });
}

function isSet(value: unknown): boolean {
  return value !== undefined && value !== null && value !== '' && !(Array.isArray(value) && value.length === 0);
}

/**
 * Which of `kinds` a reference from a kind of `group` may mean. Services differ in the first label of their groups, and
 * a namespaced kind refers to namespaced ones. Where the schema does not say, the field's name has to.
 */
export function referencedKinds(
  { field, description }: Reference,
  group: string,
  kinds: readonly KnownKind[],
): KnownKind[] {
  const rootOf = (name: string) => name.slice(name.indexOf('.') + 1);
  const related = kinds.filter((known) => rootOf(known.group) === rootOf(group));
  const [, kind, service] = DESCRIBED.exec(description) ?? [];
  if (kind !== undefined) {
    const wanted = service === undefined ? group : `${service}.${rootOf(group)}`;
    return related.filter((known) => known.group === wanted && isKind(known, kind));
  }
  const words = new Set(description.split(/\W+/));
  return related.filter(
    (known) => known.kind !== '' && (words.has(known.kind) || field.toLowerCase().includes(known.kind.toLowerCase())),
  );
}

/** True if the field's description says which kind it refers to. */
export function namesTargetKind({ description }: Reference): boolean {
  return DESCRIBED.test(description);
}
