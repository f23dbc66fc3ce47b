import { expect } from 'chai';
import { idOf } from '../../../apis/kubernetes.ts';
import { parseDocuments } from '../../format/manifests/document.ts';
import { parseFiles } from '../../format/manifests/files.ts';
import type { Declared } from '../../format/manifests/kinds.ts';
import { changedFields, computeEdits, editAsMergePatch, pruneBase, pruneSet } from './edits.ts';

function provider(metadata: object = {}, spec: object = {}) {
  return {
    apiVersion: 'pkg.crossplane.io/v1',
    kind: 'Provider',
    metadata: { name: 'a', ...metadata },
    spec: { package: 'r.io/o/a:v1', ...spec },
  };
}

async function manifestsOf(object: object) {
  const { manifests, problems } = await parseFiles(parseDocuments('f', JSON.stringify(object)));
  expect(problems).to.deep.equal([]);
  return manifests;
}

/** The cluster after applying `object`, with `marks` that somebody else then added. */
async function clusterWith(object: object, entries: Pick<Declared['metadata'], 'labels' | 'annotations'> = {}) {
  const [created] = computeEdits(await manifestsOf(object), new Map(), 'prod').map((edit) => edit.object);
  if (!created) throw new Error('Nothing was created');
  const { labels, annotations } = created.metadata;
  const metadata = {
    ...created.metadata,
    labels: { ...labels, ...entries.labels },
    annotations: { ...annotations, ...entries.annotations },
  };
  return new Map([[idOf(created), { ...created, metadata }]]);
}

async function updateFor(object: object, live: ReadonlyMap<string, Declared>) {
  const [edit] = computeEdits(await manifestsOf(object), live, 'prod');
  return edit?.action === 'update'
    ? {
        paths: changedFields(edit.live, edit.object).map(({ path }) => path),
        patch: editAsMergePatch(edit.live, edit.object),
      }
    : edit;
}

describe('the edits for a file', () => {
  it('are none for what is there, whatever defaults and marks were added', async () => {
    const live = await clusterWith(provider({ labels: { team: 'x' } }), {
      labels: { argo: 'y' },
      annotations: { kopf: 'z' },
    });
    expect(await updateFor(provider({ labels: { team: 'x' } }, { revisionHistoryLimit: 1 }), live)).to.equal(undefined);
  });

  it('take back the fields and marks that left the file, and no others', async () => {
    const before = provider({ annotations: { 'xfam.dev/on-delete': 'Delete' } }, { commonLabels: { a: 'b' } });
    const update = await updateFor(provider(), await clusterWith(before, { annotations: { kopf: 'z' } }));
    expect(update).to.have.deep.property('paths', ['metadata.annotations["xfam.dev/on-delete"]', 'spec.commonLabels']);
    expect(update).to.have.deep.property('patch', {
      metadata: { annotations: { 'xfam.dev/on-delete': null, 'state.xfam.dev/declared-keys': null } },
      spec: { commonLabels: null },
    });
  });

  it('make a dependency the user’s, unless the file is an export of it', async () => {
    const annotations = { 'state.xfam.dev/automatic': 'hash' };
    const live = await clusterWith(provider(), { annotations });
    expect(await updateFor(provider(), live)).to.have.deep.property('paths', [
      'metadata.annotations["state.xfam.dev/automatic"]',
    ]);
    expect(await updateFor(provider({ annotations }), live)).to.equal(undefined);
  });

  it('see no change in the defaults that Crossplane’s CRD gives a pod template', async () => {
    const config = (port: object) => ({
      apiVersion: 'pkg.crossplane.io/v1beta1',
      kind: 'DeploymentRuntimeConfig',
      metadata: { name: 'a' },
      spec: { deploymentTemplate: { spec: { template: { spec: { containers: [{ name: 'c', ports: [port] }] } } } } },
    });
    const live = await clusterWith(config({ containerPort: 1, protocol: 'TCP' }));
    expect(await updateFor(config({ containerPort: 1 }), live)).to.equal(undefined);
    expect(await updateFor(config({ containerPort: 1, protocol: 'UDP' }), live))
      .to.have.property('paths')
      .with.length(1);
  });
});

describe('pruning', () => {
  const cases: [why: string, annotations: Record<string, string>, bySet: boolean, byBase: boolean][] = [
    ['with no annotation', {}, true, true],
    ['that xfam is told to keep', { 'xfam.dev/prune': 'disabled' }, false, true],
    ['whose exemption is misspelt', { 'xfam.dev/prune': 'disabeld' }, false, true],
    ['that Argo CD is told to keep', { 'argocd.argoproj.io/sync-options': 'Validate=false,Prune=false' }, true, false],
    ['that Flux is told to keep', { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' }, true, false],
  ];
  for (const [why, annotations, bySet, byBase] of cases) {
    it(`judges an object ${why}`, async () => {
      const live = await clusterWith(provider(), { annotations });
      const prunings = [pruneSet(live, new Set(), 'prod'), pruneBase(live, new Set(), [...live.keys()])];
      expect(prunings.map(({ edits }) => edits.length > 0)).to.deep.equal([bySet, byBase]);
    });
  }

  it('leaves another set, and what the files still have', async () => {
    const live = await clusterWith(provider());
    expect(pruneSet(live, new Set(), 'test').edits).to.deep.equal([]);
    expect(pruneSet(live, new Set(['Provider/a']), 'prod').edits).to.deep.equal([]);
  });
});
