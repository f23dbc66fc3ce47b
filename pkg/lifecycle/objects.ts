// The writes that bring a revision's objects into the cluster.
import { z } from 'zod';
import { holds } from '../../apis/conditions.ts';
import { controllerOf, isDeleting, type KubeObject, type ObjectMeta, type StringMap } from '../../apis/kubernetes.ts';
import {
  annotationOf,
  APPLIED,
  APPLIED_KEYS,
  labelOf,
  OWNER_LABEL,
  STATE_PREFIX,
  stateAnnotations,
} from '../../apis/marks.ts';
import type { ObjectReference, Revision } from '../../apis/revision.ts';
import { isTamperedWith } from '../crd/applied.ts';
import { claimed, withoutVanished, type Claim } from '../crd/ownership.ts';
import { selectObjects } from '../crd/selection.ts';
import { sameJson } from '../util/hash.ts';
import { listOf } from '../util/text.ts';
import type { PackageContent, PackagedObject } from '../xpkg/content.ts';
import { editOf } from './edits.ts';
import { CRD, MRD, type ClusterView, type Edit, type Subject } from './state.ts';

/** An object of a package, under the name that it has in the cluster. */
export interface Wanted {
  readonly object: PackagedObject;
  readonly name: string;
  readonly live: KubeObject | undefined;
}

export function isWebhookConfiguration({ kind }: { readonly kind: string }): boolean {
  return kind.endsWith('WebhookConfiguration');
}

export function objectKey(kind: string, name: string): string {
  return `${kind}/${name}`;
}

/** The objects of `content` that belong in this cluster, each with what is there now. */
export function wantedObjects(subject: Subject, content: PackageContent, view: ClusterView): Wanted[] {
  const selected = selectObjects(content, view.policies(), (name) => view.live(CRD, name) !== undefined);
  const wanted = new Map<string, Wanted>();
  for (const object of selected.filter(({ kind }) => view.serves(kind))) {
    const name = isWebhookConfiguration(object) ? `crossplane-provider-${subject.name}` : object.name;
    wanted.set(objectKey(object.kind, name), { object, name, live: view.live(object.kind, name) });
  }
  return [...wanted.values()];
}

export function referencesTo(wanted: readonly Wanted[]): ObjectReference[] {
  return wanted.map(({ object: { apiVersion, kind }, name, live }) => ({
    apiVersion,
    kind,
    name,
    uid: live?.metadata.uid,
  }));
}

type OwnMetadata = Pick<ObjectMeta, 'labels' | 'annotations'>;
type Metadata = Record<'labels' | 'annotations', Record<string, string | undefined>> &
  Pick<ObjectMeta, 'ownerReferences'>;

const Keys = z.object({ labels: z.array(z.string()), annotations: z.array(z.string()) });

/**
 * The owners, labels and annotations of an object that `revision` controls. Keys that xfam set earlier and that are no
 * longer wanted are undefined; those of other controllers are not named.
 */
export function controlledMetadata(
  live: KubeObject,
  own: OwnMetadata,
  { subject, revision, applied }: { subject: Subject; revision: Revision; applied: string },
  view: ClusterView,
): Metadata {
  const labels = withoutState({ ...own.labels, ...revision.spec.commonLabels });
  const annotations = withoutState({ ...own.annotations, ...revision.spec.commonAnnotations });
  const keys = { labels: Object.keys(labels).sort(), annotations: Object.keys(annotations).sort() };
  const before = keysOf(live);
  const removed = (names: readonly string[] = []) => Object.fromEntries(names.map((name) => [name, undefined]));
  return {
    ownerReferences: ownersFor(live, { key: subject.key, anchor: view.anchor, controller: revision }, view),
    labels: { ...removed(before?.labels), ...labels, [OWNER_LABEL]: subject.name },
    annotations: {
      ...removed(before?.annotations),
      ...stateAnnotations({ ...annotations, [APPLIED]: applied }),
      [APPLIED_KEYS]: keys.labels.length + keys.annotations.length > 0 ? JSON.stringify(keys) : undefined,
    },
  };
}

/** Gives the package a part in `live`, and changes no content. */
export function claimEdit(
  live: KubeObject,
  subject: Subject,
  part: Pick<Claim, 'controller' | 'coOwner'>,
  view: ClusterView,
): Edit | undefined {
  const ownerReferences = ownersFor(live, { key: subject.key, anchor: view.anchor, ...part }, view);
  const label = part.controller ? subject.name : (labelOf(live, OWNER_LABEL) ?? subject.name);
  return editOf(live, { metadata: { ownerReferences, labels: { [OWNER_LABEL]: label } } });
}

/**
 * The package's objects that `except` does not cover, such as those that an upgrade dropped. A CRD that Crossplane made
 * from an MRD counts, although only the MRD may name the package.
 */
export function otherBelongings(subject: Subject, except: readonly Wanted[], view: ClusterView): KubeObject[] {
  const others = new Map<string, KubeObject>();
  for (const belonging of view.belongingsOf(subject.key)) {
    const live = belonging.kind === MRD ? view.live(CRD, belonging.metadata.name) : belonging;
    if (live) others.set(objectKey(live.kind, live.metadata.name), live);
  }
  for (const { object, name } of except) others.delete(objectKey(object.kind, name));
  return [...others.values()];
}

export function isControlledBy(live: KubeObject, revision: Revision | undefined): boolean {
  return revision !== undefined && controllerOf(live)?.uid === revision.metadata.uid;
}

/**
 * Whether a revision's objects are as it left them, judged without its package: for when neither the cache nor the
 * registry has it. Status only says where to look.
 */
export function isIntact(revision: Revision, view: ClusterView): boolean {
  const isSound = ({ kind, name }: ObjectReference) => {
    const live = view.live(kind, name);
    return live !== undefined && isControlledBy(live, revision) && !isDeleting(live) && !isTamperedWith(live);
  };
  return holds(revision, 'RevisionHealthy') && (revision.status?.objectRefs ?? []).every(isSound);
}

/** References to what has vanished are not worth a write of their own: the garbage collector removes those. */
function ownersFor(live: KubeObject, claim: Claim, view: ClusterView) {
  const references = claimed(live, claim, view);
  return sameJson(references, live.metadata.ownerReferences)
    ? references
    : withoutVanished(references, view.anchor, view);
}

function withoutState(map: StringMap): StringMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !key.startsWith(STATE_PREFIX)));
}

function keysOf(live: KubeObject) {
  const text = annotationOf(live, APPLIED_KEYS);
  try {
    return text === undefined ? undefined : Keys.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Says which of a Configuration's objects have no API in this cluster. */
export function skippedKinds(content: PackageContent, view: ClusterView): string[] {
  const skipped = content.objects.filter(({ kind }) => !view.serves(kind)).map(({ kind, name }) => `${kind} ${name}`);
  return skipped.length === 0 ? [] : [`Skipped, as the cluster does not serve their kinds: ${listOf(skipped, 10)}.`];
}
