// As much of a running Crossplane as a handover meets on the model cluster.
import { conditionOf } from '../../apis/conditions.ts';
import { referenceTo } from '../../apis/kubernetes.ts';
import { annotationOf, isAnchored, PACKAGE_LABEL, PAUSED, REVISION_FINALIZER } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { podSelector } from '../../pkg/model/runtime/deployment.ts';
import { contentOf, referenceOf } from './model-packages.ts';

const apiVersion = 'pkg.crossplane.io/v1';

/** The revision's name tells nothing of its digest, as in Crossplane 2.4. */
export function installAsCrossplane(cluster, name, version) {
  const image = referenceOf(name, version);
  const provider = cluster.create(
    PROVIDERS.parse({ apiVersion, kind: 'Provider', metadata: { name }, spec: { package: image } }),
  );
  const metadata = {
    name: `${name}-crossplanes`,
    labels: { [PACKAGE_LABEL]: name },
    finalizers: [REVISION_FINALIZER],
    ownerReferences: [referenceTo(provider, true)],
  };
  const spec = { image, desiredState: 'Active', revision: 1 };
  const revision = cluster.create(PROVIDER_REVISIONS.parse({ apiVersion, kind: 'ProviderRevision', metadata, spec }));
  const ownerReferences = [referenceTo(revision, true), referenceTo(provider, false)];
  for (const { kind, name: crd } of contentOf(image).objects)
    cluster.create({ apiVersion: 'v1', kind, metadata: { name: crd, ownerReferences }, spec: { version } });
  cluster.create({
    kind: 'Deployment',
    metadata: {
      name: metadata.name,
      labels: { of: `Provider/${name}` },
      annotations: {
        crds: contentOf(image)
          .objects.map((object) => object.name)
          .join(),
      },
      ownerReferences: [ownerReferences[0]],
    },
    spec: { selector: { matchLabels: podSelector(revision) } },
  });
}

/** Says of each paused revision that it sees the pause, and takes that back when the pause ends. */
export function acknowledgePauses(cluster) {
  for (const revision of cluster.list('ProviderRevision')) {
    const paused = annotationOf(revision, PAUSED) === 'true';
    if (paused === (conditionOf(revision, 'Synced') !== undefined)) continue;
    const others = revision.status?.conditions?.filter(({ type }) => type !== 'Synced') ?? [];
    const synced = { type: 'Synced', status: 'False', reason: 'ReconcilePaused', lastTransitionTime: '' };
    cluster.patch(revision, { status: { conditions: paused ? [...others, synced] : others } });
  }
}

/** Crossplane acts on every revision that is not paused, so none of those may have anything that xfam keeps. */
export function checkOneManager(state) {
  for (const revision of state.revisions.filter((it) => annotationOf(it, PAUSED) !== 'true')) {
    const kept = [revision, ...state.crdNamesOf(revision).map((name) => state.crd(name))].find(isAnchored);
    if (kept) throw new Error(`Crossplane acts on ${revision.metadata.name} while xfam has ${kept.metadata.name}`);
  }
}
