// Reads and compares CRD specs the way the API server stores them.
import type { CrdVersion, CustomResourceDefinition } from '../../../apis/crd.ts';
import { sameJson } from '../../util/hash.ts';
import { LongInteger } from '../../util/json.ts';

type Spec = CustomResourceDefinition['spec'];

/** Keys whose values are data, in which `false` or an empty list means something. */
const LITERALS = new Set(['default', 'enum', 'example']);

export function findVersion(crd: CustomResourceDefinition, name: string): CrdVersion | undefined {
  return crd.spec.versions.find((version) => version.name === name);
}

export function storageVersionName(crd: CustomResourceDefinition): string {
  return crd.spec.versions.find(({ storage }) => storage)?.name ?? '';
}

/** The versions that objects may be stored in. A CRD from a package has only its storage version. */
export function storedVersionNames(crd: CustomResourceDefinition): readonly string[] {
  return [...new Set([...(crd.status?.storedVersions ?? []), storageVersionName(crd)])];
}

export function convertsByWebhook(crd: CustomResourceDefinition): boolean {
  return crd.spec.conversion?.strategy === 'Webhook';
}

/** The version for a storage migration: one that both CRDs have, preferably a storage version or a served one. */
export function bridgeVersion(live: CustomResourceDefinition, next: CustomResourceDefinition): string | undefined {
  const served = live.spec.versions.filter((version) => version.served);
  const others = [...served, ...live.spec.versions].map(({ name }) => name);
  const candidates = [storageVersionName(live), storageVersionName(next), ...others];
  return candidates.find((name) => findVersion(live, name) && findVersion(next, name));
}

/** True if two CRD specs are equal, apart from the API server's defaults and the address of the conversion webhook. */
export function sameSpec(a: CustomResourceDefinition, b: CustomResourceDefinition): boolean {
  return equalAsStored(withDefaults(a.spec), withDefaults(b.spec));
}

function withDefaults({ names, conversion, ...spec }: Spec): unknown {
  return {
    ...spec,
    names: {
      ...names,
      singular: names.singular || names.kind.toLowerCase(),
      listKind: names.listKind || `${names.kind}List`,
    },
    conversion: [conversion?.strategy ?? 'None', conversion?.webhook?.conversionReviewVersions ?? []],
  };
}

function equalAsStored(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, at) => equalAsStored(item, b[at]));
  if (!isRecord(a) || !isRecord(b)) return unwrapLongInteger(a) === unwrapLongInteger(b);
  return Object.keys({ ...a, ...b }).every((key) => {
    if (LITERALS.has(key)) return sameJson(a[key] ?? null, b[key] ?? null);
    return (isOmitted(key, a[key]) && isOmitted(key, b[key])) || equalAsStored(a[key], b[key]);
  });
}

/** The API server drops zero values when it stores a CRD. */
function isOmitted(key: string, value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (isRecord(value)) return key === 'properties' && Object.keys(value).length === 0;
  return value === 0 ? key === 'priority' : !value;
}

export function isRecord(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
}

/** A 64-bit integer as the nearest number, which is close enough to compare. */
export function unwrapLongInteger(value: unknown): unknown {
  return value instanceof LongInteger ? value.valueOf() : value;
}
