// The writes that bring a cluster's objects in line with the files. Pure.
import { z } from 'zod';
import { idOf, type KubeObject, type ObjectMeta, type StringMap } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  APPLY_SET_LABEL,
  AUTOMATIC,
  parseJsonAnnotation,
  labelOf,
  LAST_APPLIED,
  PRUNE,
  STATE_PREFIX,
  stateAnnotations,
} from '../../../apis/metadata.ts';
import { isMapping, valueAt } from '../../format/manifests/document.ts';
import type { Declared } from '../../format/manifests/kinds.ts';
import type { Manifest } from '../../format/manifests/objects.ts';
import { type Path, describePath } from '../../format/manifests/problems.ts';
import { mergePatch } from '../../model/lifecycle/edits.ts';
import { sameJson } from '../../util/hash.ts';
import type { FieldChange } from './model.ts';

/** `object` is what the cluster holds afterwards or, for a deletion, what it held. */
export type DeclaredChange =
  | { readonly action: 'create'; readonly object: Declared }
  | { readonly action: 'update'; readonly object: Declared; readonly live: Declared }
  | { readonly action: 'delete'; readonly object: Declared; readonly reason: string };

/**
 * Records the label and annotation keys of the last apply, so that a key removed from the files is removed here too.
 */
const DECLARED_KEYS = `${STATE_PREFIX}declared-keys`;

/** How to tell Argo CD, Flux and Helm to keep an object that leaves their source. */
const GITOPS_EXEMPTIONS: Readonly<Record<string, RegExp>> = {
  'argocd.argoproj.io/sync-options': /\bPrune=false\b/,
  'kustomize.toolkit.fluxcd.io/prune': /^disabled$/i,
  'helm.sh/resource-policy': /^keep$/,
};

export const HOW_TO_EXEMPT_FROM_PRUNING =
  'To keep it, first commit and sync a change that only annotates it argocd.argoproj.io/sync-options: Prune=false ' +
  'for Argo CD, or kustomize.toolkit.fluxcd.io/prune: disabled for Flux.';

type Live = ReadonlyMap<string, Declared>;

/**
 * Lists the creates and updates. The files own an object's whole spec, and only the labels and annotations that they
 * name. Only a new object gets the label of `set`, so that a prune cannot delete what somebody else created.
 */
export function computeEdits(manifests: readonly Manifest<Declared>[], live: Live, set: string): DeclaredChange[] {
  return manifests.flatMap((manifest): DeclaredChange[] => {
    const present = live.get(idOf(manifest.object));
    const object = { ...manifest.object, metadata: mergeMetadata(manifest, present, set) };
    if (!present) return [{ action: 'create', object }];
    return changedFields(present, object).length > 0 ? [{ action: 'update', object, live: present }] : [];
  });
}

/** The live metadata with the manifest's labels and annotations added, and those of the previous apply removed. */
function mergeMetadata({ object, document }: Manifest<Declared>, live: Declared | undefined, set: string): ObjectMeta {
  const given = {
    labels: withoutKeys(object.metadata.labels, [APPLY_SET_LABEL]),
    annotations: object.metadata.annotations ?? {},
  };
  const keys = { labels: Object.keys(given.labels).sort(), annotations: Object.keys(given.annotations).sort() };
  const record =
    keys.labels.length + keys.annotations.length > 0 ? { [DECLARED_KEYS]: JSON.stringify(keys) } : undefined;
  // Declaring a dependency removes its automatic mark, unless the manifest is `kubectl get` output that has the mark.
  const exported = valueAt(document.value, ['metadata', 'annotations', AUTOMATIC]) !== undefined;
  const dropped = [DECLARED_KEYS, ...(exported ? [] : [AUTOMATIC]), ...previouslyAppliedKeys(live, 'annotations')];
  return {
    ...(live?.metadata ?? { name: object.metadata.name }),
    labels: {
      ...(live ? withoutKeys(live.metadata.labels, previouslyAppliedKeys(live, 'labels')) : { [APPLY_SET_LABEL]: set }),
      ...given.labels,
    },
    annotations: {
      ...withoutKeys(live?.metadata.annotations, dropped),
      ...given.annotations,
      ...(record && stateAnnotations(record)),
    },
  };
}

/** The label or annotation keys that the last `xfam apply` or `kubectl apply` set. */
function previouslyAppliedKeys(live: Declared | undefined, field: 'labels' | 'annotations'): string[] {
  const own = valueAt(parseJsonAnnotation(live, DECLARED_KEYS, z.unknown()), [field]);
  const kubectl = valueAt(parseJsonAnnotation(live, LAST_APPLIED, z.unknown()), ['metadata', field]);
  const keys = Array.isArray(own) ? own.map(String) : Object.keys(isMapping(kubectl) ? kubectl : {});
  // A GitOps tool's tracking marks are in kubectl's record although no file has them.
  return keys.filter(
    (key) => key !== APPLY_SET_LABEL && (Array.isArray(own) || key.match(/^(xfam\.dev|crossplane\.io)\//)),
  );
}

function withoutKeys(map: StringMap | undefined, keys: readonly string[]): StringMap {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));
}

/** The part of an object that an edit can change. */
function editableFields({ metadata: { labels = {}, annotations = {} }, spec = {} }: Declared) {
  return { metadata: { labels, annotations }, spec };
}

/**
 * The fields that differ, ignoring xfam's state annotations and the defaults that the API server fills in. The values
 * of environment variables and arguments are masked.
 */
export function changedFields(before: Declared, after: Declared): FieldChange[] {
  const view = (object: Declared) => {
    const { metadata, spec } = editableFields(object);
    const state = Object.keys(metadata.annotations).filter((key) => key.startsWith(STATE_PREFIX) && key !== AUTOMATIC);
    return {
      metadata: { ...metadata, annotations: withoutKeys(metadata.annotations, state) },
      spec: withoutDefaults(spec),
    };
  };
  return diffValues(view(before), view(after), []);
}

/** Crossplane's CRD, unlike xfam's, knows a pod template and gives it these defaults. */
const POD_DEFAULTS: Readonly<Record<string, unknown>> = { protocol: 'TCP', name: '', service: '', optional: false };

/** Removes the fields that have one of POD_DEFAULTS' values, at any depth. */
function withoutDefaults(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutDefaults);
  if (!isMapping(value)) return value;
  const entries = Object.entries(value).filter(([key, inner]) => POD_DEFAULTS[key] !== inner);
  return Object.fromEntries(entries.map(([key, inner]) => [key, withoutDefaults(inner)]));
}

/** Lists the innermost fields that differ. Lists are compared item by item only if they have the same length. */
function diffValues(before: unknown, after: unknown, path: Path): FieldChange[] {
  if (sameJson(before, after)) return [];
  const step = (key: string | number) => diffValues(valueAt(before, [key]), valueAt(after, [key]), [...path, key]);
  if (isMapping(before) && isMapping(after)) return Object.keys({ ...before, ...after }).flatMap(step);
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length && before.every(isMapping)) {
    return before.flatMap((_item, index) => step(index));
  }
  return [{ path: describePath(path), before: maskValues(before, path), after: maskValues(after, path) }];
}

/** The merge patch that turns `before` into `after`. Fields that xfam does not know are left alone. */
export function editAsMergePatch(before: Declared, after: Declared): Record<string, unknown> {
  return mergePatch(editableFields(before), editableFields(after));
}

export interface PruneResult {
  readonly edits: readonly DeclaredChange[];
  /** The objects that an annotation exempts from pruning, each with that annotation's key. */
  readonly exempt: readonly { readonly object: Declared; readonly annotation: string }[];
}

/** Deletes what an earlier apply of `set` created, and that is no longer among `wanted`. */
export function pruneSet(live: Live, wanted: ReadonlySet<string>, set: string): PruneResult {
  const gone = [...live.values()].filter(
    (object) => labelOf(object, APPLY_SET_LABEL) === set && !wanted.has(idOf(object)),
  );
  const exemption = (object: Declared) =>
    /^(true|enabled)$/i.test(annotationOf(object, PRUNE) ?? 'true') ? undefined : PRUNE;
  return splitByExemption(gone, exemption, `left the set "${set}"`);
}

/** Deletes what a GitOps tool would, when its source goes from `base` to `wanted`. */
export function pruneBase(live: Live, wanted: ReadonlySet<string>, base: readonly string[]): PruneResult {
  const gone = base.flatMap((id) => (wanted.has(id) ? [] : (live.get(id) ?? [])));
  return splitByExemption(gone, gitOpsExemption, 'only in the base');
}

/** The key of the annotation or label that tells a GitOps tool not to prune this object, if it has one. */
export function gitOpsExemption(object: KubeObject): string | undefined {
  const exempts = ([key, value]: [string, RegExp]) =>
    value.test(annotationOf(object, key) ?? labelOf(object, key) ?? '');
  return Object.entries(GITOPS_EXEMPTIONS).find(exempts)?.[0];
}

/** Turns `gone` into deletions, except for the objects for which `exemption` returns an annotation's key. */
function splitByExemption(
  gone: readonly Declared[],
  exemption: (object: Declared) => string | undefined,
  reason: string,
): PruneResult {
  const judged = gone.map((object) => ({ object, annotation: exemption(object) }));
  return {
    edits: judged.flatMap(({ object, annotation }): DeclaredChange[] =>
      annotation ? [] : [{ action: 'delete', object, reason }],
    ),
    exempt: judged.flatMap(({ object, annotation }) => (annotation ? [{ object, annotation }] : [])),
  };
}

const HIDDEN = '(hidden)';

/**
 * Hides the values of environment variables and arguments in `value`, which is at `path` of an object. Plans are posted
 * on pull requests, and the live values may be secrets that were never in Git.
 */
function maskValues(value: unknown, path: Path): unknown {
  if (Array.isArray(value)) return value.map((item, index) => maskValues(item, [...path, index]));
  if (isMapping(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, maskValues(inner, [...path, key])]));
  }
  if (value === undefined) return undefined;
  const [list, field] = path.filter((step) => typeof step === 'string').slice(-2);
  if (field === 'value' && (list === 'env' || list === 'httpHeaders')) return HIDDEN;
  if (field !== 'args' && field !== 'command') return value;
  const [, flag, rest] = /^(--[a-z][a-z0-9-]*|-[a-z])(=|$)/.exec(typeof value === 'string' ? value : '') ?? [];
  return flag === undefined ? HIDDEN : flag + (rest ? `=${HIDDEN}` : '');
}
