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

/** Whether a managed resource has a field that is named like a reference. If not, its schema need not be read. */
export function mayHaveReferences(object: unknown): boolean {
  const search = (value: unknown): boolean =>
    typeof value === 'object' &&
    value !== null &&
    Object.entries(value).some(([field, inner]) => SUFFIX.test(field) || search(inner));
  return ['forProvider', 'initProvider'].some((part) => search(valueAt(object, ['spec', part])));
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
 * Returns those of `kinds` that a reference in a kind of `group` may point to. A service's API group is its name plus
 * the family's root group, as in `ec2.aws.upbound.io`; namespaced kinds have a root of their own. Some kinds are in the
 * root group itself, such as "ResourceGroup in azure". If the description names no kind, guesses from the field's name.
 */
export function referencedKinds(
  { field, description }: Reference,
  group: string,
  kinds: readonly KnownKind[],
): KnownKind[] {
  const parent = (name: string) => name.slice(name.indexOf('.') + 1);
  const related = kinds.filter((known) =>
    [known.group, parent(known.group)].some((one) => one === group || one === parent(group)),
  );
  const [, kind, service] = DESCRIBED.exec(description) ?? [];
  if (kind !== undefined) {
    const isInService = (known: KnownKind) =>
      service === undefined ? known.group === group : known.group.startsWith(`${service}.`);
    return related.filter((known) => isInService(known) && isKind(known, kind));
  }
  const words = new Set(description.split(/\W+/));
  return related.filter(
    (known) => known.kind !== '' && (words.has(known.kind) || field.toLowerCase().includes(known.kind.toLowerCase())),
  );
}

/** Returns the target that the field's description names, such as `VPC in ec2`, or undefined if it names none. */
export function describedTarget({ description }: Reference): string | undefined {
  const [, kind, service] = DESCRIBED.exec(description) ?? [];
  return service === undefined ? kind : `${kind} in ${service}`;
}
