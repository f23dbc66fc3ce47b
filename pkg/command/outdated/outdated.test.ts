import { expect } from 'chai';
import { DIGEST, RECORDED_META } from '../../../apis/metadata.ts';
import { needing, ORG } from '../../../test/support/catalog.ts';
import { MemorySource } from '../../../test/support/memory-source.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { UserError } from '../../util/errors.ts';
import { findOutdated } from './outdated.ts';
import { renderOutdated } from './render.ts';

const LABELS = { labels: { 'pkg.crossplane.io/provider-family': 'config' } };

/** Version 1.2.0 lacks ec2, and version 2.1.0 lacks the config provider. */
function registry() {
  const source = new MemorySource();
  for (const tag of ['v1.0.0', 'v1.1.0', 'v1.2.0', 'v2.0.0', 'v2.1.0', 'v3.0.0-rc.1']) {
    if (tag !== 'v2.1.0') source.publish(`config:${tag}`, [], {}, LABELS);
    for (const service of tag === 'v1.2.0' ? ['s3'] : ['s3', 'ec2'])
      source.publish(`${service}:${tag}`, [], { config: `>=${tag}` }, LABELS);
    source.publish(`dns:${tag}`, []).publish(`render:${tag}`, [], {}, { kind: 'Function' });
  }
  return source;
}

const declared = (name, tag, spec = {}) => providerOf(name, { spec: { package: `${ORG}/${name}:${tag}`, ...spec } });
const family = (version) => ({
  kind: 'ProviderFamily',
  metadata: { name: 'acme' },
  spec: { package: `${ORG}/{service}`, version, services: ['s3', 'ec2'] },
});
const outdated = (objects, source = registry()) => findOutdated(stateWith({ objects }), { source });
const gist = (row) => [row.name, row.kind, row.current, row.wanted, row.latest, row.outdated].join(' ');

describe('xfam outdated', () => {
  const annotations = {
    [DIGEST]: 'sha256:1',
    [RECORDED_META]: JSON.stringify({ dependencies: needing({ dns: '<v1.2.0' }), capabilities: [] }),
  };
  const table = {
    'a family with a range': [[family('^v1.0.0')], 'acme ProviderFamily v1.1.0 v1.1.0 v2.0.0 true'],
    'a family with an exact version': [[family('v1.0.0')], 'acme ProviderFamily v1.0.0 v1.0.0 v2.0.0 true'],
    'a family at its newest complete version': [[family('v2.0.0')], 'acme ProviderFamily v2.0.0 v2.0.0 v2.0.0 false'],
    'the Providers of one family': [
      [declared('s3', 'v1.1.0'), declared('ec2', 'v1.0.0')],
      'config Family v1.0.0 v2.0.0 v2.0.0 true',
    ],
    'a Function': [
      [{ ...declared('render', 'v1.0.0'), kind: 'Function' }],
      'render Function v1.0.0 v2.1.0 v2.1.0 true',
    ],
    'a package that another constrains': [
      [declared('dns', 'v1.0.0'), revisionOf('app', { metadata: { annotations } })],
      'dns Provider v1.0.0 v1.1.0 v2.1.0 true',
    ],
    'a prerelease above every release': [
      [declared('dns', 'v3.0.0-rc.1')],
      'dns Provider v3.0.0-rc.1 v3.0.0-rc.1 v3.0.0-rc.1 false',
    ],
    'a floating tag': [[declared('dns', 'v1')], 'dns Provider v1 v2.1.0 v2.1.0 false'],
    'a side-loaded package': [
      [declared('dns', 'v1.0.0', { packagePullPolicy: 'Never' })],
      'dns Provider v1.0.0   false',
    ],
  };
  for (const [name, [objects, expected]] of Object.entries(table)) {
    it(`has one row for ${name}`, async () => expect((await outdated(objects)).map(gist)).to.eql([expected]));
  }

  it('warns of a tag that has left its registry', async () => {
    const rows = await outdated([declared('dns', 'v0.9.0')]);
    expect(renderOutdated(rows, 200)).to.contain(`dns: ${ORG}/dns:v0.9.0 is not in its registry`);
    expect(rows[0].latest).to.equal('v2.1.0');
  });

  it('reports a registry error in the row that it affects, and completes the others', async () => {
    const source = registry();
    const tags = source.tags.bind(source);
    source.tags = (repository) =>
      repository.endsWith('dns') ? Promise.reject(new UserError('denied')) : tags(repository);
    const [acme, dns] = await outdated([declared('dns', 'v1.0.0'), family('v1.0.0')], source);
    expect([acme.latest, dns.latest, dns.error]).to.eql(['v2.0.0', null, 'denied']);
  });
});
