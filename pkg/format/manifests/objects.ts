// Picks the Kubernetes objects of some kinds out of documents.
import type { z } from 'zod';
import { apiVersionOf, type KubeObject, type Resource, type Unstructured } from '../../../apis/kubernetes.ts';
import { STATE_PREFIX } from '../../../apis/metadata.ts';
import { sameJson } from '../../util/hash.ts';
import { isMapping, subDocument, valueAt, type Document, type Documents } from './document.ts';
import { metadataProblems } from './metadata.ts';
import { closest, describePosition, type FileProblem } from './problems.ts';
import { parseStrictly, withoutNulls } from './strict.ts';

export interface ManifestKind<T extends KubeObject> extends Pick<
  Resource,
  'group' | 'version' | 'kind' | 'namespaced'
> {
  readonly schema: z.ZodType<T>;
}

export interface Manifest<T extends KubeObject = KubeObject> {
  /** As the API server would store it, with defaults. */
  readonly object: T;
  /** As it was written, less what a server added: the body to apply. */
  readonly written: Unstructured;
  /** The source document, unchanged and with its status. */
  readonly document: Document;
}

export interface Manifests<T extends KubeObject> {
  readonly manifests: readonly Manifest<T>[];
  /** Objects with the kind and name of one in `manifests`, and other content. */
  readonly variants: readonly Manifest<T>[];
  /** The problem that each of `variants` has in `problems`. */
  readonly variantProblems: readonly FileProblem[];
  /** Objects that seem to be of the wanted kinds, and did not parse. */
  readonly rejected: readonly Document[];
  /** Documents of other kinds, with Lists taken apart. */
  readonly skipped: readonly Document[];
  /** Includes the problems that reading the documents had found. */
  readonly problems: readonly FileProblem[];
}

/** Parses every object of `kinds` strictly. An object that is given twice counts once if both say the same. */
export function selectManifests<T extends KubeObject>(
  read: Documents,
  kinds: readonly ManifestKind<T>[],
): Manifests<T> {
  const manifests = new Map<string, Manifest<T>>();
  const skipped: Document[] = [];
  const rejected: Document[] = [];
  const variants: Manifest<T>[] = [];
  const variantProblems: FileProblem[] = [];
  const problems = [...read.problems];
  for (const document of read.documents.flatMap(flattenLists)) {
    const { apiVersion, kind: name } = typeOf(document);
    const kind = kinds.find((known) => known.kind === name && apiVersionOf(known) === apiVersion);
    if (!kind) {
      const problem = misspeltTypeProblem(document, kinds);
      if (problem) problems.push(problem);
      (problem ? rejected : skipped).push(document);
      continue;
    }
    const written = withoutServerFields(document.value, kind.namespaced);
    const { value: object, problems: found } = parseStrictly({ ...document, value: written }, kind.schema);
    problems.push(...found, ...metadataProblems({ ...document, value: written }));
    if (!object) {
      rejected.push(document);
      continue;
    }
    const key = [object.kind, object.metadata.namespace, object.metadata.name].join('/');
    const first = manifests.get(key);
    const manifest = { object, written: { ...written, apiVersion, kind: name, metadata: object.metadata }, document };
    if (!first) {
      manifests.set(key, manifest);
    } else if (!sameJson(first.object, object)) {
      const other = describePosition(first.document.locate());
      const message = `${object.kind} ${object.metadata.name} is also at ${other}, and differs. Remove or rename one.`;
      variants.push(manifest);
      variantProblems.push({ ...document.locate(), message });
    }
  }
  return {
    manifests: [...manifests.values()],
    variants,
    variantProblems,
    rejected,
    skipped,
    problems: [...problems, ...variantProblems],
  };
}

/** A document's `apiVersion` and `kind`, each empty if it has none. */
export function typeOf({ value }: Document): { apiVersion: string; kind: string } {
  const text = (key: string) => {
    const found = valueAt(value, [key]);
    return typeof found === 'string' ? found : '';
  };
  return { apiVersion: text('apiVersion'), kind: text('kind') };
}

/** The items of a List or a JSON array, each as a document. Any other document is returned as it is. */
function flattenLists(document: Document): Document[] {
  const isList = typeOf(document).kind.endsWith('List') && valueAt(document.value, ['items']) !== undefined;
  const prefix = isList ? ['items'] : [];
  const items = valueAt(document.value, prefix);
  if (items === null) return [];
  if (!Array.isArray(items)) return [document];
  return items.flatMap((item: unknown, index) => flattenLists(subDocument(document, [...prefix, index], item)));
}

/** Reports an apiVersion or kind that looks like a misspelling of one of `kinds`. Other documents get no problem. */
function misspeltTypeProblem(document: Document, kinds: readonly ManifestKind<KubeObject>[]): FileProblem | undefined {
  const { apiVersion, kind } = typeOf(document);
  if (!apiVersion || !kind) return missingTypeProblem(document, apiVersion ? 'kind' : 'apiVersion', kinds);
  const [group = ''] = apiVersion.split('/');
  const groups = kinds.map((known) => known.group);
  const namesake = kinds.find((known) => known.kind === kind);
  const nearGroup = !group.startsWith('meta.') && closest(group, groups) !== undefined;
  const isCutShort = !group.includes('.') || namesake?.group.endsWith(`.${group}`);
  if (namesake && (nearGroup || isCutShort)) {
    const message = `${kind} is not in ${apiVersion}. Did you mean "${apiVersionOf(namesake)}"?`;
    return { ...document.locate(['apiVersion']), message };
  }
  const names = kinds.map((known) => known.kind);
  const meant = nearGroup ? closest(kind, names) : undefined;
  return meant
    ? { ...document.locate(['kind']), message: `Unknown kind "${kind}". Did you mean "${meant}"?` }
    : undefined;
}

/**
 * Reports a missing or misspelt apiVersion or kind. Fragments and plain data, such as a chart's values, get no problem:
 * a document must show some other sign of being a package, a managed resource or a custom resource.
 */
function missingTypeProblem(
  document: Document,
  missing: string,
  kinds: readonly ManifestKind<KubeObject>[],
): FileProblem | undefined {
  const { value } = document;
  if (!isMapping(value)) {
    return { ...document.locate(), message: 'This is not a Kubernetes object: it has no apiVersion and kind.' };
  }
  const keys = Object.keys(value);
  const { apiVersion, kind } = typeOf(document);
  const misspelt = keys.includes(missing) ? undefined : closest(missing, keys);
  const hasBody =
    keys.some((key) => /^(metadata|spec)$/i.test(key)) ||
    (misspelt !== undefined && (apiVersion.includes('/') || kind !== ''));
  const isMeantAsObject =
    misspelt !== undefined ||
    /\..*\//.test(apiVersion) ||
    (kind !== '' &&
      closest(
        kind,
        kinds.map((known) => known.kind),
      ) !== undefined) ||
    typeof valueAt(value, ['spec', 'package']) === 'string' ||
    (valueAt(value, ['spec', 'forProvider']) !== undefined && keys.includes('metadata'));
  if (!hasBody || !isMeantAsObject) return undefined;
  if (keys.includes(missing)) return { ...document.locate([missing]), message: `${missing} must be text.` };
  return misspelt
    ? { ...document.locate([misspelt]), message: `Unknown field ${misspelt}. Did you mean "${missing}"?` }
    : { ...document.locate(), message: `${missing} is missing.` };
}

const SERVER_METADATA = [
  'creationTimestamp',
  'deletionGracePeriodSeconds',
  'deletionTimestamp',
  'finalizers',
  'generateName',
  'generation',
  'managedFields',
  'ownerReferences',
  'resourceVersion',
  'selfLink',
  'uid',
];

/** Removes status, server-set metadata and xfam's state, so that the output of `kubectl get` works as a manifest. */
function withoutServerFields(value: unknown, namespaced: boolean): Record<string, unknown> {
  const object = omit(withoutNulls(value), (key) => key === 'status');
  if (!isMapping(object['metadata'])) return object;
  // Kustomize and Helm put a namespace on cluster-scoped objects too, and the API server ignores it.
  const metadata = omit(
    object['metadata'],
    (key) => SERVER_METADATA.includes(key) || (key === 'namespace' && !namespaced),
  );
  const isState = (key: string) => key.startsWith(STATE_PREFIX) || key.endsWith('/last-applied-configuration');
  for (const field of ['labels', 'annotations'].filter((name) => isMapping(metadata[name]))) {
    const kept = omit(metadata[field], isState);
    if (Object.keys(kept).length > 0) metadata[field] = kept;
    else delete metadata[field];
  }
  return { ...object, metadata };
}

function omit(value: unknown, unwanted: (key: string) => boolean): Record<string, unknown> {
  return Object.fromEntries(Object.entries(isMapping(value) ? value : {}).filter(([key]) => !unwanted(key)));
}
