import { expect } from 'chai';
import { provider, stream } from '../../test/plan/manifests.ts';
import { parseDocuments } from '../format/manifests/document.ts';
import { parseFiles } from '../format/manifests/files.ts';
import { readMentionsInFiles } from './file-mentions.ts';

const configuration = (name, spec) => ({ ...provider(name, `r.io/o/${name}:v1.0.0`, spec), kind: 'Configuration' });

/** A Configuration package with one Composition, which composes `kind`. */
function packageComposing(kind, ...needs) {
  const resources = [{ base: { apiVersion: 'cloud.io/v1', kind } }];
  return {
    meta: {
      dependencies: needs.map((name) => ({ kind: 'Configuration', package: `r.io/o/${name}`, constraint: '<v3' })),
    },
    objects: [{ kind: 'Composition', name: kind }],
    read: async () => ({ kind: 'Composition', spec: { resources } }),
  };
}

const packages = {
  'r.io/o/platform:v1.0.0': packageComposing('Cluster', 'network'),
  'r.io/o/network:v2.0.0': packageComposing('Subnet', 'platform'),
};
const source = {
  tags: async () => ['v1.0.0', 'v2.0.0', 'v3.0.0'],
  load: async (reference) => packages[reference] ?? Promise.reject(new Error('access denied')),
};

async function read(objects, skippedFiles = []) {
  const files = await parseFiles({ ...parseDocuments('f', stream(objects)), skippedFiles });
  const { mentions, unread } = await readMentionsInFiles(files, source);
  return [mentions.map(({ kind }) => kind), unread];
}

describe('the kinds that files need', () => {
  it('include those of a declared Configuration and of the Configurations that it depends on', async () => {
    expect(await read([configuration('platform')])).to.deep.equal([['Cluster', 'Subnet'], []]);
    expect(await read([configuration('platform', { skipDependencyResolution: true })])).to.deep.equal([
      ['Cluster'],
      [],
    ]);
  });

  it('are unknown for a Configuration that cannot be fetched', async () => {
    expect(await read([configuration('private')])).to.deep.equal([[], ['Configuration private: access denied']]);
  });

  it('include those in a template that was skipped, which is named if it has a managed resource', async () => {
    const text = 'apiVersion: cloud.io/v1\nkind: Queue\nmetadata:\n  name: {{ .Release.Name }}\n';
    const template = { file: 'queue.yaml', reason: 'It is a Helm template.', text, usesCrossplane: true };
    expect(await read([], [template])).to.deep.equal([['Queue'], ['queue.yaml: It is a Helm template.']]);
  });
});
