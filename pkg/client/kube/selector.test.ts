import { expect } from 'chai';
import { selects } from './selector.ts';

describe('selects', () => {
  const object = {
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'Opaque',
    metadata: { name: 'login', labels: { 'example.com/tier': 'web', empty: '' } },
  };
  const labels: Record<string, boolean> = {
    '': true,
    'example.com/tier': true,
    '!example.com/tier': false,
    '!absent': true,
    'example.com/tier=web,empty=': true,
    'example.com/tier == db': false,
    'absent!=web': true,
    'example.com/tier in (db, web),empty': true,
    'example.com/tier notin (db,web)': false,
    'absent in (web)': false,
  };
  for (const [labelSelector, expected] of Object.entries(labels)) {
    it(`gives ${expected} for "${labelSelector}"`, () => expect(selects({ labelSelector })(object)).to.equal(expected));
  }

  it('reads fields by their path', () => {
    expect(selects({ fieldSelector: 'metadata.name=login,type!=kubernetes.io/tls' })(object)).to.equal(true);
    expect(selects({ fieldSelector: 'status.phase=Running' })(object)).to.equal(false);
  });
});
