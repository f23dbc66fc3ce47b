// What a change to a CRD does to an object that a Composition writes. Pure.
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import { formatPath, hasValueAt, someValueAt } from '../crd/field-path.ts';
import { compareSchemas, type SchemaChange } from '../crd/schema-changes.ts';
import { findVersion } from '../crd/spec.ts';
import { COMPUTED, hasComputedParent, withoutComputed, type Body } from './body.ts';
import type { Mention } from './mentions.ts';

export interface Breaks {
  /** Clauses such as `spec.size is removed`. */
  readonly clauses: readonly string[];
  /** Whether a breaking change concerns a field that the Composition computes, so that a break cannot be ruled out. */
  readonly isUncertain: boolean;
}

/** Compares two versions of a CRD once, and returns a function that lists what breaks for each mention of the kind. */
export function breaksBetween(
  before: CustomResourceDefinition,
  after: CustomResourceDefinition,
): (mention: Mention) => Breaks {
  const served = before.spec.versions.filter((version) => version.served);
  const changes = new Map(
    served.map(({ name, schema }) => {
      const next = findVersion(after, name);
      const all = next?.served ? compareSchemas(schema?.openAPIV3Schema, next.schema?.openAPIV3Schema) : undefined;
      return [name, all?.filter(({ touches, path }) => touches && path[0] !== 'status')];
    }),
  );
  return breaksOf(changes);
}

/**
 * `changes` has the changes to each version that was served, or undefined if it no longer is. The function that this
 * returns may be kept for long, and so must not hold on to the CRDs.
 */
function breaksOf(changes: ReadonlyMap<string, readonly SchemaChange[] | undefined>): (mention: Mention) => Breaks {
  return ({ version, body }) => {
    if (version === undefined)
      return { clauses: [], isUncertain: [...changes.values()].some((all) => all?.length !== 0) };
    if (!changes.has(version)) return { clauses: [], isUncertain: false };
    const own = changes.get(version);
    if (!own) return { clauses: [`version ${version} is no longer served`], isUncertain: false };
    if (!body) return { clauses: [], isUncertain: own.length > 0 };
    // A mention without a spec is a reference to an object, and writes no field.
    const relevant = hasValueAt(body, ['spec']) ? own : [];
    const broken = relevant.filter((change) => changeBreaksBody(change, body));
    return {
      clauses: broken.map(({ path, detail }) => `${formatPath(path)} ${detail}`),
      isUncertain: relevant.some((change) => !broken.includes(change) && mayAffectComputedField(change, body)),
    };
  };
}

/** Whether a schema change is certain to break the object that a Composition writes. */
function changeBreaksBody({ code, path, touches }: SchemaChange, body: Body): boolean {
  if (code === 'FieldRemoved') return hasValueAt(body, path);
  if (code === 'FieldRequired') return !hasComputedParent(body, path) && touches?.(body) === true;
  // A computed value is assumed to have the old type.
  if (code === 'FieldRetyped' && someValueAt(body, path, (value) => value === COMPUTED)) return true;
  return touches?.(withoutComputed(body)) === true;
}

/** Whether the changed field, or one of its parents, is computed at run time in `body`. */
function mayAffectComputedField({ code, path }: SchemaChange, body: Body): boolean {
  return (
    hasComputedParent(body, path) ||
    (code !== 'FieldRequired' && someValueAt(body, path, (value) => value === COMPUTED))
  );
}
