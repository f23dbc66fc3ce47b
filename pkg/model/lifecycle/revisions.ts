// A package's revisions: what each looks like, and which leave the history. Lists of them are newest first.
import { timestamp } from '../../../apis/conditions.ts';
import { apiVersionOf, isDeleting, ownersOf, referenceTo, type OwnerReference } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  COMMITTED_AT,
  COMMITTED_UID,
  DIGEST,
  FALLBACK,
  INHERITED_RUNTIME,
  isAnchor,
  isAnchored,
  isPaused,
  PACKAGE_LABEL,
  PAUSED,
  RECORDED_META,
  REVISION_FINALIZER,
  ROLLED_BACK,
  STATE_PREFIX,
  stateAnnotations,
  WARNINGS,
  XFAM_PAUSED,
  KEPT_ACCOUNT,
  TRIAL,
} from '../../../apis/metadata.ts';
import { revisionName } from '../../../apis/names.ts';
import { packageKindInfo, packageKeyOf, hasRuntime } from '../../../apis/package-kinds.ts';
import { isManual, keyOf, type Package } from '../../../apis/package.ts';
import {
  isActive,
  lacksDigestAnnotation,
  packageNameOf,
  type RecordedMeta,
  type Revision,
} from '../../../apis/revision.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { canonicalJson, hashOf } from '../../util/hash.ts';
import { META_NAME } from '../runtime/deployment.ts';
import type { TrialState } from '../runtime/trial.ts';
import { asTaken } from '../sharing/marks.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { OPTIONAL_KINDS, recordOfKinds } from './activation.ts';
import { editOf, withFinalizer, type Edit } from './edits.ts';
import { recordWebhooks, WEBHOOKS } from './sleep.ts';

type Identified = Pick<PackageContent, 'digest' | 'meta' | 'objects'>;

/** Stands for the UID that a restored revision once had. */
export const UNKNOWN_UID = 'unknown';

/** The revision that spec.package has already been resolved to, which spares the registry. */
export function knownRevision(pkg: Package, revisions: readonly Revision[]): Revision | undefined {
  return revisions.find(
    (revision) =>
      revision.spec.image === pkg.spec.package &&
      !isDeleting(revision) &&
      (!lacksDigestAnnotation(revision) || isAnchored(revision)),
  );
}

/** The digest to fetch, unless the reference is to be looked up again. */
export function knownDigest(pkg: Package, revisions: readonly Revision[]): string | undefined {
  const { packagePullPolicy: policy, package: reference } = pkg.spec;
  // Each side-loaded build replaces the file of the same made-up digest.
  const mayMove = policy === 'Always' || (policy === 'Never' && reference.includes('@'));
  return mayMove ? undefined : annotationOf(knownRevision(pkg, revisions), DIGEST);
}

/**
 * The revision of `digest`. One that Crossplane made is recognised by its name or, whatever its name, its image.
 * Crossplane 2.4 makes several of one digest, and then it is the one that runs.
 */
export function revisionOfDigest(pkg: Package, revisions: readonly Revision[], digest: string): Revision | undefined {
  const unread = revisions.filter((it) => lacksDigestAnnotation(it) && it.spec.image === pkg.spec.package);
  return (
    revisions.find((revision) => annotationOf(revision, DIGEST) === digest) ??
    unread.find(isActive) ??
    revisions.find((revision) => revision.metadata.name === revisionName(pkg.metadata.name, digest)) ??
    unread[0]
  );
}

/** An upgrade starts Inactive: it becomes Active only once it is known to be installable. */
export function newRevision(pkg: Package, content: Identified, state: ClusterState): Revision {
  const key = keyOf(pkg);
  const { revisions: resource } = packageKindInfo(key);
  const usual = revisionName(pkg.metadata.name, content.digest);
  const namesake = state.get<Revision>(resource.kind, usual);
  // Only the first 50 characters of a package's name go into the usual one.
  const isTaken = namesake !== undefined && packageKeyOf(namesake) !== key;
  const { labels, annotations } = recordOf(pkg.metadata.name, content, state);
  // `kubectl replace` may have stripped it from the package.
  const runtimeConfig =
    annotationOf(pkg, INHERITED_RUNTIME) ?? annotationOf(state.committedRevision(key), INHERITED_RUNTIME);
  const metadata = {
    name: isTaken ? revisionName(pkg.metadata.name, hashOf([key, content.digest])) : usual,
    labels,
    annotations: { ...annotations, ...(runtimeConfig && { [INHERITED_RUNTIME]: runtimeConfig }) },
    finalizers: [REVISION_FINALIZER],
    ownerReferences: [referenceTo(pkg, true)],
  };
  const desiredState = isManual(pkg) ? '' : state.committedRevision(key) ? 'Inactive' : 'Active';
  const spec = { ...inherited(pkg), desiredState, revision: highestNumber(state.revisionsOf(key)) + 1 };
  const revision = resource.parse({ apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, spec });
  return state.isHandedOver(key) ? asTaken(revision) : revision;
}

export function withSettingsOf(pkg: Package, revision: Revision): Revision {
  return Object.assign({}, revision, { spec: { ...revision.spec, ...inherited(pkg) } });
}

/** Hands the package's settings down to its current revision, and makes that the newest. */
export function followPackage(
  pkg: Package,
  revision: Revision,
  revisions: readonly Revision[],
): Edit<Revision> | undefined {
  const rolledBack = annotationOf(revision, ROLLED_BACK) !== undefined;
  return editOf(revision, {
    spec: {
      ...inherited(pkg),
      ...(!rolledBack && { revision: numberAsNewest(revision, revisions) }),
    },
  });
}

/** Records on a revision what its verified content says. */
export function recordContent(
  name: string,
  revision: Revision,
  content: Identified,
  state: ClusterState,
): Edit<Revision> | undefined {
  return editOf(revision, { metadata: recordOf(name, content, state) });
}

/** Ties a revision to its package again, as after a restore, and anchors one that runs. */
export function ensureOwnerRefs(
  pkg: Package | undefined,
  revision: Revision,
  anchor: OwnerReference | undefined,
): Edit<Revision> | undefined {
  if (isDeleting(revision) || isPaused(revision)) return undefined;
  let owners = ownersOf(revision);
  if (pkg && !isDeleting(pkg) && !owners.some(({ uid }) => uid === pkg.metadata.uid)) {
    owners = [...owners.filter(({ kind }) => kind !== pkg.kind), referenceTo(pkg, true)];
  }
  const isAnchoring = anchor && !owners.some(({ uid }) => uid === anchor.uid);
  if (isAnchoring) owners = [...owners.filter((one) => !isAnchor(one)), anchor];
  // One that has taken over before and lacks this cluster's anchor was restored.
  const uid = annotationOf(revision, COMMITTED_AT) === undefined ? revision.metadata.uid : UNKNOWN_UID;
  const annotations = isAnchoring ? { [COMMITTED_UID]: annotationOf(revision, COMMITTED_UID) ?? uid } : {};
  const finalizers = withFinalizer(revision, REVISION_FINALIZER);
  return editOf(revision, {
    metadata: {
      ownerReferences: owners,
      finalizers,
      annotations,
      labels: { [PACKAGE_LABEL]: packageNameOf(revision) },
    },
  });
}

export interface CommitOptions {
  readonly anchor: OwnerReference;
  readonly now: Date;
  readonly warnings?: string;
  /** The name of the revision's ServiceAccount, unless a runtime config names one. */
  readonly account?: string;
  /** The revision to go back to if this one fails its trial. */
  readonly fallback?: Revision;
  readonly trial?: TrialState;
}

/** The one write that commits to a revision. Whatever happens after it, the next reconcile finishes the cutover. */
export function commitRevision(
  revision: Revision,
  revisions: readonly Revision[],
  options: CommitOptions,
): Edit<Revision> | undefined {
  return editOf(revision, {
    metadata: {
      ownerReferences: [...ownersOf(revision).filter((owner) => !isAnchor(owner)), options.anchor],
      annotations: {
        [COMMITTED_AT]: timestamp(options.now),
        [COMMITTED_UID]: revision.metadata.uid,
        [WARNINGS]: options.warnings,
        [FALLBACK]: options.fallback?.metadata.name,
        [TRIAL]: options.trial && canonicalJson(options.trial),
        [KEPT_ACCOUNT]:
          hasRuntime(revision) && options.account !== revision.metadata.name ? options.account : undefined,
        [ROLLED_BACK]: undefined,
      },
    },
    spec: { revision: numberAsNewest(revision, revisions) },
  });
}

/** Undoes `commitRevision` on a revision that never ran, so that it is checked again as a new release. */
export function withdrawCommit(revision: Revision): Edit<Revision> | undefined {
  const written = [COMMITTED_AT, COMMITTED_UID, WARNINGS, FALLBACK, TRIAL];
  return editOf(revision, {
    metadata: {
      ownerReferences: ownersOf(revision).filter((owner) => !isAnchor(owner)),
      annotations: Object.fromEntries(written.map((key) => [key, undefined])),
    },
  });
}

export function activate(revision: Revision): Edit<Revision> | undefined {
  return editOf(revision, { spec: { desiredState: 'Active' } });
}

export function deactivate(revision: Revision): Edit<Revision> | undefined {
  return editOf(revision, {
    metadata: { ownerReferences: ownersOf(revision).filter((owner) => !isAnchor(owner)) },
    spec: { desiredState: 'Inactive' },
  });
}

/** Under the Manual policy, the user's word stops even the revision that runs. */
export function isSwitchedOff(pkg: Package | undefined, committed: Revision): boolean {
  return isManual(pkg) && !isActive(committed) && !isPaused(committed);
}

/** The revisions beyond the history limit. Those that never ran go first, as they are no place to roll back to. */
export function surplusRevisions(
  pkg: Package,
  revisions: readonly Revision[],
  needed: readonly (Revision | undefined)[],
): Revision[] {
  const limit = pkg.spec.revisionHistoryLimit;
  if (limit <= 0) return [];
  const names = new Set(needed.flatMap((revision) => revision?.metadata.name ?? []));
  const spare = revisions.filter((revision) => !isDeleting(revision) && !names.has(revision.metadata.name));
  const ran = (revision: Revision) => Number(annotationOf(revision, COMMITTED_AT) !== undefined);
  // A revision that waits to take over does not push the last good one out.
  return spare
    .toSorted((a, b) => ran(b) - ran(a) || b.spec.revision - a.spec.revision)
    .slice(isManual(pkg) ? Math.max(0, limit + 1 - names.size) : limit);
}

function highestNumber(revisions: readonly Revision[]): number {
  return Math.max(0, ...revisions.map((revision) => revision.spec.revision));
}

function numberAsNewest(revision: Revision, revisions: readonly Revision[]): number {
  const highest = highestNumber(revisions.filter((other) => other.metadata.name !== revision.metadata.name));
  return revision.spec.revision > highest ? revision.spec.revision : highest + 1;
}

function inherited({ metadata, spec }: Package) {
  const { packagePullPolicy, packagePullSecrets, ignoreCrossplaneConstraints, skipDependencyResolution } = spec;
  const { commonLabels, commonAnnotations } = spec;
  return {
    image: spec.package,
    packagePullPolicy,
    packagePullSecrets,
    ignoreCrossplaneConstraints,
    skipDependencyResolution,
    commonLabels,
    commonAnnotations,
    ...('runtimeConfigRef' in spec && {
      runtimeConfigRef: spec.runtimeConfigRef,
      tlsServerSecretName: `${metadata.name}-tls-server`,
      tlsClientSecretName: `${metadata.name}-tls-client`,
    }),
  };
}

function recordOf(packageName: string, content: Identified, state: ClusterState) {
  const { digest, meta } = content;
  const optionalKinds = recordOfKinds(content);
  const webhooks = meta.kind === 'Provider' && recordWebhooks(content);
  const { dependencies, capabilities, crossplaneConstraint } = meta;
  const recorded: RecordedMeta = { dependencies, capabilities, crossplaneConstraint };
  // A package has no say in xfam's state, and cannot pause its own revision.
  const own = Object.entries(meta.annotations).filter(
    ([key]) => !key.startsWith(STATE_PREFIX) && key !== PAUSED && key !== XFAM_PAUSED,
  );
  return {
    labels: { ...meta.labels, [PACKAGE_LABEL]: packageName },
    annotations: stateAnnotations({
      ...Object.fromEntries(own),
      ...(meta.kind === 'Provider' &&
        state.crossplaneTraits.selectorName === 'package meta' && { [META_NAME]: meta.name }),
      [DIGEST]: digest,
      [RECORDED_META]: canonicalJson(recorded),
      ...(webhooks && { [WEBHOOKS]: webhooks }),
      ...(optionalKinds && { [OPTIONAL_KINDS]: optionalKinds }),
    }),
  };
}
