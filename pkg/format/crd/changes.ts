// Compares two releases of one CRD, with no regard to what is stored.
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { MIGRATE_STORAGE } from '../../../apis/metadata.ts';
import { formatPath } from './field-path.ts';
import { compareSchemas, type SchemaChange } from './schema-changes.ts';
import { convertsByWebhook, storageVersionName, storedVersionNames, findVersion } from './spec.ts';

export type ChangeCode =
  | SchemaChange['code']
  | 'ScopeChanged'
  | 'KindChanged'
  | 'StoredVersionDropped'
  | 'ServedVersionRemoved'
  | 'NothingServed'
  | 'VersionAdded'
  | 'StorageMoved'
  | 'Irreversible';

/**
 * - `refused`: the API server does not take it.
 * - `breaking`: it breaks or prunes the objects that it touches.
 * - `notable`: no stored object loses anything that xfam can see, but a user should know.
 * - `harmless`: an addition.
 */
export type Impact = 'refused' | 'breaking' | 'notable' | 'harmless';

export interface CrdChange {
  readonly code: ChangeCode;
  readonly impact: Impact;
  /** The API versions that have this change. */
  readonly versions: readonly string[];
  /** Such as `spec.forProvider.rule[*].id`. */
  readonly field?: string;
  /** A clause such as `spec.size is removed`. */
  readonly description: string;
  /** For each API version, a function that tests whether the change affects an object read in that version. */
  readonly probes: ReadonlyMap<string, Probe>;
}

export type Probe = (object: KubeObject) => boolean;

/**
 * Lists the changes from `before`, a live or packaged CRD, to `after`. A change that several versions share is listed
 * once.
 */
export function compareCrds(before: CustomResourceDefinition, after: CustomResourceDefinition): CrdChange[] {
  const fields = schemaPairs(before, after).flatMap(([from, to]) => compareVersions(before, from, after, to));
  return mergeAcrossVersions([
    ...identityChanges(before, after),
    ...storageChanges(before, after),
    ...servingChanges(before, after),
    ...fields,
    ...conversionChanges(before, after),
  ]);
}

/** The schema changes that an object of version `from` meets when it is treated as version `to` without conversion. */
export function compareVersions(
  before: CustomResourceDefinition,
  from: string,
  after: CustomResourceDefinition,
  to: string,
  where = from === to ? '' : ` when ${from} is stored as ${to}`,
): CrdChange[] {
  const schemaOf = (crd: CustomResourceDefinition, name: string) => findVersion(crd, name)?.schema?.openAPIV3Schema;
  return compareSchemas(schemaOf(before, from), schemaOf(after, to)).map((change) => {
    const impact = classifyImpact(change, after.spec.names.kind);
    const field = formatPath(change.path);
    const probe = impact === 'breaking' ? change.touches : change.alters;
    return {
      code: change.code,
      impact,
      versions: [from],
      field,
      description: `${change.path.length > 0 ? field : 'the object'} ${change.detail}${where}`,
      probes: new Map(probe ? [[from, probe]] : []),
    };
  });
}

function classifyImpact({ code, path, touches }: SchemaChange, kind: string): Impact {
  if (code === 'FieldAdded') return 'harmless';
  if (code === 'EnumWidened') return kind.endsWith('ProviderConfig') ? 'notable' : 'harmless';
  // The provider rewrites the status, so a change there loses nothing. A changed type is the exception: one value that
  // the provider cannot decode fails its list of the whole kind.
  if (path[0] === 'status' && code !== 'FieldRetyped') return 'notable';
  return touches ? 'breaking' : 'notable';
}

/**
 * The pairs of versions to compare: those with the same name and, if no webhook converts, each stored version with the
 * new storage version.
 */
function schemaPairs(before: CustomResourceDefinition, after: CustomResourceDefinition): [string, string][] {
  const [stored, storage] = [storedVersionNames(before), storageVersionName(after)];
  const namesakes = before.spec.versions.filter(({ name, served }) => {
    const next = findVersion(after, name);
    return next && (stored.includes(name) || (served && (next.served || next.storage)));
  });
  const unconverted =
    !convertsByWebhook(after) && (convertsByWebhook(before) || storage !== storageVersionName(before));
  return [
    ...namesakes.map(({ name }): [string, string] => [name, name]),
    ...stored.filter((name) => unconverted && name !== storage).map((name): [string, string] => [name, storage]),
  ];
}

/** The changes that objects meet because a conversion webhook is added or dropped. */
function conversionChanges(before: CustomResourceDefinition, after: CustomResourceDefinition): CrdChange[] {
  if (convertsByWebhook(before) === convertsByWebhook(after)) return [];
  const [stored, storage] = [storageVersionName(before), storageVersionName(after)];
  if (convertsByWebhook(after)) {
    // With no conversion, a write in another version was stored in that version's shape.
    const where = (name: string) => ` from ${name} to ${stored}, and the new conversion webhook expects ${stored}`;
    return servedVersions(before)
      .flatMap((name) => compareVersions(before, name, before, stored, where(name)))
      .filter(({ code }) => code === 'FieldRetyped')
      .map((change) => ({ ...change, probes: new Map([...change.probes.values()].map((probe) => [stored, probe])) }));
  }
  const reads = servedVersions(after).map((name) => [stored, name] as const);
  const writes = servedVersions(after).flatMap((name) =>
    servedVersions(before).includes(name) ? [[name, storage] as const] : [],
  );
  return [...reads, ...writes]
    .filter(([from, to]) => from !== to && (from !== stored || to !== storage))
    .flatMap(([from, to]) =>
      compareVersions(before, from, after, to, ` from ${from} to ${to}, and the conversion webhook is dropped`),
    )
    .filter(({ impact }) => impact === 'breaking');
}

function servedVersions({ spec }: CustomResourceDefinition): string[] {
  return spec.versions.filter(({ served }) => served).map(({ name }) => name);
}

function* identityChanges({ spec: before }: CustomResourceDefinition, { spec: after }: CustomResourceDefinition) {
  if (before.scope !== after.scope) {
    yield crdLevelChange('ScopeChanged', 'refused', [], `its scope changes from ${before.scope} to ${after.scope}`);
  }
  if (before.names.kind !== after.names.kind) {
    yield crdLevelChange(
      'KindChanged',
      'refused',
      [],
      `its kind changes from ${before.names.kind} to ${after.names.kind}`,
    );
  }
}

function* storageChanges(before: CustomResourceDefinition, after: CustomResourceDefinition) {
  for (const name of storedVersionNames(before).filter((stored) => !findVersion(after, stored))) {
    const description = `version ${name} is dropped while objects may be stored in it`;
    const probes = new Map([[storageVersionName(before), () => true]]);
    yield { ...crdLevelChange('StoredVersionDropped', 'refused', [name], description), probes };
  }
  const [from, to] = [storageVersionName(before), storageVersionName(after)];
  if (from === to) return;
  const move = `storage moves from ${from} to ${to}`;
  yield findVersion(before, to)
    ? crdLevelChange('StorageMoved', 'harmless', [to], move)
    : crdLevelChange('Irreversible', 'notable', [to], `${move}, which the earlier release lacks`);
}

function* servingChanges(before: CustomResourceDefinition, after: CustomResourceDefinition) {
  const [old, next] = [servedVersions(before), servedVersions(after)];
  const onStored = (probe: Probe) => new Map([[storageVersionName(before), probe]]);
  for (const name of next.filter((version) => !old.includes(version))) {
    yield crdLevelChange('VersionAdded', 'harmless', [name], `version ${name} is served`);
  }
  if (old.length > 0 && next.length === 0) {
    const probes = onStored(() => true);
    yield { ...crdLevelChange('NothingServed', 'breaking', old, 'no version is served any more'), probes };
    return;
  }
  for (const { name, served } of before.spec.versions.filter((version) => !next.includes(version.name))) {
    const apiVersion = `${before.spec.group}/${name}`;
    const probes = onStored(
      ({ metadata }) => metadata.managedFields?.some((by) => by['apiVersion'] === apiVersion) ?? false,
    );
    if (findVersion(after, name)) {
      // The objects lose nothing, but clients that still use this version break.
      if (served)
        yield {
          ...crdLevelChange('ServedVersionRemoved', 'notable', [name], `version ${name} is no longer served`),
          probes,
        };
    } else if (!storedVersionNames(before).includes(name)) {
      // Server-side apply converts an object to every version that its managedFields name, and fails on one that is gone.
      yield { ...crdLevelChange('ServedVersionRemoved', 'breaking', [name], `version ${name} is removed`), probes };
    }
  }
}

/** What a user can do about a dropped stored version. `bridge` is a version that both releases have, if there is one. */
export function describeStorageRemedy(bridge: string | undefined, manager: 'xfam' | 'crossplane' = 'xfam'): string {
  if (bridge === undefined) {
    return 'The two releases share no version, so a storage migration cannot help: go through a release that has both.';
  }
  return manager === 'xfam'
    ? `Annotate the package with ${MIGRATE_STORAGE}=true to have the objects rewritten as ${bridge}.`
    : `First rewrite the objects as ${bridge}.`;
}

/** A change to the CRD as a whole, rather than to a field. */
function crdLevelChange(code: ChangeCode, impact: Impact, versions: readonly string[], description: string): CrdChange {
  return { code, impact, versions, description, probes: new Map() };
}

/** Combines changes with the same description into one that lists all their versions. */
function mergeAcrossVersions(changes: readonly CrdChange[]): CrdChange[] {
  const byText = new Map<string, CrdChange>();
  for (const change of changes) {
    const same = byText.get(change.description);
    const versions = [...new Set([...(same?.versions ?? []), ...change.versions])];
    byText.set(change.description, {
      ...change,
      versions,
      probes: new Map([...(same?.probes ?? []), ...change.probes]),
    });
  }
  return [...byText.values()];
}
