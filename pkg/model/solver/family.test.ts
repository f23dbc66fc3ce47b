import { expect } from 'chai';
import { MEMBERSHIP } from '../../../apis/family.ts';
import { MEMBER_LABEL, ROLLED_BACK } from '../../../apis/metadata.ts';
import { ORG } from '../../../test/support/catalog.ts';
import { MemorySource } from '../../../test/support/memory-source.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { chooseInCluster } from './family.ts';

describe('the version of a ProviderFamily', () => {
  const source = new MemorySource().publish('rds:v1.2.0', []);
  for (const tag of ['v1.0.0', 'v1.1.0', 'v1.2.0']) source.publish(`s3:${tag}`, []);
  const image = `${ORG}/s3:v1.1.0`;
  const annotations = { [MEMBERSHIP]: JSON.stringify({ service: 's3', reference: image, settings: [] }) };
  const member = providerOf('s3', {
    metadata: { labels: { [MEMBER_LABEL]: 'acme' }, annotations },
    spec: { package: image },
  });
  const rolledBack = [
    revisionOf('s3', { spec: { image: `${ORG}/s3:v1.0.0` } }),
    revisionOf('s3', {
      number: 2,
      metadata: { annotations: { [ROLLED_BACK]: 'It crashed.' } },
      spec: { image, desiredState: 'Inactive' },
    }),
  ];

  const table = {
    'is the highest in range for a new family': [{ version: '^v1' }, undefined, [], 'v1.2.0'],
    'is that of the members for a recreated family': [{ version: '^v1' }, undefined, [member], 'v1.1.0'],
    'stays through an edit': [{ version: '>=v1.0.0' }, 'v1.1.0', [member], 'v1.1.0'],
    'moves when the lower bound passes it': [{ version: '^v1.1.1' }, 'v1.1.0', [member], 'v1.2.0'],
    'moves when it lacks a new service': [{ version: '^v1', services: ['s3', 'rds'] }, 'v1.1.0', [member], 'v1.2.0'],
    'is the running one when a rolled-back commit is reverted': [
      { version: '^v1' },
      'v1.1.0',
      [member, ...rolledBack],
      'v1.0.0',
    ],
    'does not skip ahead when a rolled-back family is edited': [
      { version: '^v1.1.0' },
      'v1.1.0',
      [member, ...rolledBack],
      'v1.1.0',
    ],
  };
  for (const [name, [fields, last, objects, expected]] of Object.entries(table)) {
    it(name, async () => {
      const spec = { package: `${ORG}/{service}`, services: ['s3'], ...fields };
      const family = {
        kind: 'ProviderFamily',
        metadata: { name: 'acme' },
        spec,
        status: { choice: last && { version: last } },
      };
      expect((await chooseInCluster(family, stateWith({ objects }), source)).version).to.equal(expected);
    });
  }
});
