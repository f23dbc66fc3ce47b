// Decides which objects of a package belong in the cluster, and which owners, labels and annotations they get.
import { z } from 'zod';
import { isConditionTrue } from '../../../apis/conditions.ts';
import { isCrdOrXrd, findInstalledKind, isWebhookConfiguration } from '../../../apis/installed.ts';
import {
  idOf,
  isControlledBy,
  isDeleting,
  type KubeObject,
  type ObjectMeta,
  type StringMap,
} from '../../../apis/kubernetes.ts';
import {
  APPLIED,
  APPLIED_KEYS,
  parseJsonAnnotation,
  labelOf,
  OWNER_LABEL,
  STATE_PREFIX,
  stateAnnotations,
} from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { nameInKey } from '../../../apis/package.ts';
import { packageNameOf, type ObjectReference, type Revision } from '../../../apis/revision.ts';
import { isTamperedWith } from '../../format/crd/applied.ts';
import { selectObjects } from '../../format/crd/selection.ts';
import type { PackageContent, PackagedObject } from '../../format/xpkg/content.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { activationGlobs } from './activation.ts';
import { type Edit, editOf, truncateForStatus } from './edits.ts';
import { withOwners, type DesiredOwners } from './owners.ts';

/** An object of a package, under the name that it has in the cluster. */
export interface WantedObject {
  readonly object: PackagedObject;
  readonly name: string;
  readonly live: KubeObject | undefined;
}

/** The objects of `content` that are to be installed, each with its live object if one exists. */
export function wantedObjects(key: string, content: PackageContent, state: ClusterState): WantedObject[] {
  const selected = selectObjects(content, activationGlobs(key, state), (name) => state.crd(name) !== undefined);
  const wanted = new Map<string, WantedObject>();
  for (const object of selected.filter((one) => isServed(one, state))) {
    const name = isWebhookConfiguration(object) ? webhookConfigurationName(key) : object.name;
    wanted.set(`${object.kind}/${name}`, { object, name, live: state.get(object.kind, name) });
  }
  return [...wanted.values()];
}

/** The name under which a Provider's validating and mutating webhook configurations are installed, as in Crossplane. */
export function webhookConfigurationName(key: string): string {
  return `crossplane-provider-${nameInKey(key)}`;
}

function isServed({ kind }: PackagedObject, state: ClusterState): boolean {
  const installed = findInstalledKind(kind);
  return installed !== undefined && state.serves(installed.resource);
}

/** A warning that names a Configuration's objects whose kinds the cluster does not serve. */
export function skippedKindWarnings(content: PackageContent, state: ClusterState): string[] {
  const skipped = content.objects
    .filter((object) => !isServed(object, state))
    .map(({ kind, name }) => `${kind} ${name}`);
  return skipped.length === 0 ? [] : [`Skipped, as the cluster does not serve their kinds: ${listOf(skipped, 10)}.`];
}

/** The objects that package `key` owns and that are not in `except`, such as the CRDs that an upgrade dropped. */
export function otherOwnedObjects(key: string, except: readonly WantedObject[], state: ClusterState): KubeObject[] {
  const covered = new Set(except.map(({ object, name }) => `${object.kind}/${name}`));
  return state.ownedObjects(key).filter((live) => !covered.has(idOf(live)));
}

/**
 * The edit that gives `live` the desired ownerReferences and changes no content. The owner label is set only if the
 * package controls the object or once did.
 */
export function ownershipEdit(live: KubeObject, desired: DesiredOwners, state: ClusterState): Edit | undefined {
  const [name, present] = [nameInKey(desired.key), labelOf(live, OWNER_LABEL)];
  const other = present === name ? undefined : present;
  const label = desired.controller ? name : (other ?? (state.hasControlled(desired.key, live) ? name : undefined));
  return editOf(live, {
    metadata: { ownerReferences: withOwners(live, desired, state), labels: { [OWNER_LABEL]: label } },
  });
}

/**
 * The CRDs and XRDs that the committed revision of package `key` controls, that `content` no longer has, and that no
 * other package owns or waits for. After an upgrade to `content`, nothing would reconcile the objects of such a CRD.
 */
export function droppedDefinitions(key: string, content: PackageContent, state: ClusterState): KubeObject[] {
  const committed = state.committedRevision(key);
  const kept = new Set(content.objects.map(({ kind, name }) => `${kind}/${name}`));
  const isAwaited = ({ metadata }: KubeObject) =>
    state.revisions.some(
      (other) =>
        packageKeyOf(other) !== key &&
        state.packageOf(packageKeyOf(other))?.spec.package === other.spec.image &&
        other.status?.objectRefs?.some(({ name }) => name === metadata.name),
    );
  return state
    .ownedObjects(key)
    .filter((live) => isCrdOrXrd(live) && !kept.has(idOf(live)) && !isDeleting(live))
    .filter((live) => state.withMrd(live).some((one) => isControlledBy(one, committed)))
    .filter((live) => state.successorsOf(live, key).length === 0 && !isAwaited(live));
}

/** The value of a revision's `status.objectRefs`. */
export function buildObjectRefs(wanted: readonly WantedObject[]): ObjectReference[] {
  return truncateForStatus(
    wanted.map(({ object: { apiVersion, kind }, name, live }) => ({ apiVersion, kind, name, uid: live?.metadata.uid })),
  );
}

type OwnMetadata = Pick<ObjectMeta, 'labels' | 'annotations'>;
type Metadata = Record<'labels' | 'annotations', Record<string, string | undefined>> &
  Pick<ObjectMeta, 'ownerReferences'>;

const Keys = z.object({ labels: z.array(z.string()), annotations: z.array(z.string()) });

/**
 * The ownerReferences, labels and annotations for an object that `revision` controls. A key that xfam set earlier and
 * no longer wants is undefined, which removes it. Other controllers' keys are left out, which keeps them.
 */
export function controlledMetadata(
  live: KubeObject,
  own: OwnMetadata,
  { revision, applied }: { revision: Revision; applied: string },
  state: ClusterState,
): Metadata {
  const labels = withoutState({ ...own.labels, ...revision.spec.commonLabels });
  const annotations = withoutState({ ...own.annotations, ...revision.spec.commonAnnotations });
  const keys = { labels: Object.keys(labels).sort(), annotations: Object.keys(annotations).sort() };
  const before = parseJsonAnnotation(live, APPLIED_KEYS, Keys);
  const removed = (names: readonly string[] = []) => Object.fromEntries(names.map((name) => [name, undefined]));
  return {
    ownerReferences: withOwners(live, { key: packageKeyOf(revision), controller: revision }, state),
    labels: { ...removed(before?.labels), ...labels, [OWNER_LABEL]: packageNameOf(revision) },
    annotations: {
      ...removed(before?.annotations),
      ...stateAnnotations({ ...annotations, [APPLIED]: applied }),
      [APPLIED_KEYS]: keys.labels.length + keys.annotations.length > 0 ? JSON.stringify(keys) : undefined,
    },
  };
}

/**
 * True if the revision was healthy, and every object in its `status.objectRefs` exists, is controlled by it and was not
 * edited since. It is used when the package image cannot be fetched.
 */
export function isIntact(revision: Revision, state: ClusterState): boolean {
  const isSound = ({ kind, name }: ObjectReference) => {
    const live = state.get(kind, name);
    return live !== undefined && isControlledBy(live, revision) && !isDeleting(live) && !isTamperedWith(live);
  };
  return isConditionTrue(revision, 'RevisionHealthy') && (revision.status?.objectRefs ?? []).every(isSound);
}

/** Drops the keys under `state.xfam.dev/`, which a package must not set. */
function withoutState(map: StringMap): StringMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !key.startsWith(STATE_PREFIX)));
}
