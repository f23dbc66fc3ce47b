import { expect } from 'chai';
import { FUNCTIONS } from '../../../apis/package.ts';
import { stateWith } from '../../../test/support/state.ts';
import { describeExternalResource, platformFindings } from './platform.ts';

const functionOf = (name) =>
  FUNCTIONS.parse({
    apiVersion: '',
    kind: 'Function',
    metadata: { name },
    spec: { package: 'r.example.com/acme/render:v1' },
  });

describe('platformFindings', () => {
  const healthy = {
    guard: { state: 'working' },
    functionCalls: new Map([['store', ['render']]]),
    terminatingProviderConfigs: [],
    twins: [],
  };
  const find = (names, facts = {}) =>
    platformFindings(stateWith({ functions: names.map(functionOf) }), { ...healthy, ...facts });

  it('finds nothing on a healthy platform', () => expect(find(['render'])).to.deep.equal([]));

  it('names the Compositions of a pruned Function, and the copy that Crossplane installed', () => {
    const [{ code, summary, cause, remedy }] = find(['acme-render']);
    expect(code).to.equal('MissingFunction');
    expect(summary).to.include('store');
    expect(cause).to.include('acme-render');
    expect(remedy).to.match(/^If it was deleted by mistake/);
  });

  it('says which copy to keep after the revert', () => {
    expect(find(['acme-render', 'render']).map(({ remedy }) => remedy)).to.deep.equal([
      'Keep render, which Compositions call. No Composition calls acme-render, which can be deleted.',
    ]);
  });

  it('reports a guard that fails, and none that is absent', () => {
    const codes = (guard) => find(['render'], { guard }).map(({ code }) => code);
    expect([codes({ state: 'failing', cause: 'no endpoints' }), codes({ state: 'absent' })]).to.deep.equal([
      ['DeletionGuard'],
      [],
    ]);
  });
});

describe('describeExternalResource', () => {
  const named = { 'crossplane.io/external-name': 'logs' };
  const manifest = { kind: 'ConfigMap', metadata: { name: 'settings', namespace: 'team' } };
  for (const [name, annotations, spec, expected] of [
    ['an external name', named, undefined, 'logs'],
    ['with its region', named, { forProvider: { region: 'eu-west-1' } }, 'logs in eu-west-1'],
    ['a manifest', named, { forProvider: { manifest } }, 'ConfigMap team/settings'],
    ['not yet created', {}, {}, undefined],
    ['only observed', named, { managementPolicies: ['Observe'] }, undefined],
    ['paused', { ...named, 'crossplane.io/paused': 'true' }, {}, undefined],
  ]) {
    it(name, () =>
      expect(describeExternalResource({ metadata: { name: 'one', annotations }, spec })).to.equal(expected),
    );
  }
});
