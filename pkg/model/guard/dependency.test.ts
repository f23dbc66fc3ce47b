import { expect } from 'chai';
import { revisionOf } from '../../../test/support/runtime.ts';
import { crdOf, entryOf, lockOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { decideDeletionCost, describeRefusal } from './cost.ts';
import { crdsOfDependentPackages } from './dependency.ts';

/** Providers with one CRD each. `needs` gives the dependencies of each, and `fields` what else it has. */
function stateOf(needs, fields = {}, manager = 'crossplane') {
  const names = Object.keys(needs);
  const providers = names.map((name) => providerOf(name, fields[name]));
  const revisions = names.map((name) => revisionOf(name));
  const crds = names.map((name, at) => crdOf(`${name}.acme.io`, revisions[at], providers[at]));
  const entries = names.map((name, at) => ({
    ...entryOf(revisions[at]),
    dependencies: needs[name].map((needed) => ({
      package: `r.example.com/acme/${needed}`,
      type: 'Provider',
      constraints: '>=v1',
    })),
  }));
  return stateWith({ providers, revisions, crds, lock: lockOf(...entries) }, { manager });
}

describe('deleting a package that others depend on', () => {
  const family = { config: [], s3: ['config'], other: [] };
  const copy = { other: { spec: { package: 'r.example.com/acme/config:v2' } } };
  const terminating = { s3: { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } } };
  for (const [name, state, crds] of [
    ['counts their kinds', stateOf(family), ['s3.acme.io']],
    [
      'follows chains and survives cycles',
      stateOf({ config: ['top'], s3: ['config'], top: ['s3'] }),
      ['s3.acme.io', 'top.acme.io'],
    ],
    ['ignores a dependent that is being deleted', stateOf(family, terminating), []],
    ['lets one of two copies go', stateOf(family, copy), []],
    ['concerns only Crossplane', stateOf(family, {}, 'xfam'), []],
  ]) {
    it(name, () => expect(crdsOfDependentPackages(state.get('Provider', 'config'), state)).to.deep.equal(crds));
  }

  it('is refused while they have objects, and the refusal says what Crossplane would do', () => {
    const state = stateOf(family);
    const config = state.get('Provider', 'config');
    expect(decideDeletionCost(config, state, {})).to.deep.include({ dependentCrds: ['s3.acme.io'] });
    const dependents = [{ crd: 's3.acme.io', relation: 'dependent', count: 1, isPartial: false, examples: ['logs'] }];
    const cost = decideDeletionCost(config, state, { dependents });
    expect(cost).to.include({ effect: 'breaks', isRefused: true });
    expect(describeRefusal(config, cost)).to.match(/in use by s3.acme.io .*then Crossplane installs it again/);
  });
});
