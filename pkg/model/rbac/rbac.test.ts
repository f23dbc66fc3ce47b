import { expect } from 'chai';
import { CRD, MRD } from '../../../apis/installed.ts';
import { referenceTo, type KubeObject } from '../../../apis/kubernetes.ts';
import { RUNTIME } from '../../../apis/metadata.ts';
import { revisionOf, runtimeConfig } from '../../../test/support/runtime.ts';
import { stateWith } from '../../../test/support/state.ts';
import { podSelector } from '../runtime/deployment.ts';
import { identities } from '../solver/identity.ts';
import { compositeRoles } from './composite.ts';
import { listGrantees, allProviderRoles, type FamilyAccess } from './family.ts';
import { findFamilyExclusions } from './membership.ts';
import { accountsToBind, revisionRoles, type Grantee } from './revision.ts';
import { reservedGroupProblem, type RoleSet } from './rules.ts';
import fc from 'fast-check';

const publishers = identities([], []);
const setsOf = (grantees: readonly Grantee[], access: FamilyAccess = 'write') =>
  allProviderRoles(grantees, { publishers, access, namespace: 'ns' });
const member = (pkg: string, kinds: readonly string[], org = 'acme', family = 'fam'): Grantee => ({
  revision: revisionOf(pkg, { family, spec: { image: `r.example.com/${org}/${pkg}:v1` } }),
  kinds,
  accounts: [pkg],
});

function can(sets: readonly RoleSet[], account: string, verb: string, crd: string): boolean {
  const [plural = '', ...group] = crd.split('.');
  const bound = sets
    .flatMap(({ bindings }) => bindings)
    .filter(({ subjects }) => subjects?.some(({ name }) => name === account));
  return sets
    .flatMap(({ roles }) => roles)
    .filter(({ metadata }) => bound.some(({ roleRef }) => roleRef.name === metadata.name))
    .flatMap(({ rules }) => rules ?? [])
    .some(
      (rule) =>
        rule.apiGroups?.includes(group.join('.')) && rule.resources?.includes(plural) && rule.verbs.includes(verb),
    );
}

describe('reservedGroupProblem', () => {
  for (const group of [
    '',
    'apps',
    'rbac.authorization.k8s.io',
    'k8s.io',
    'a.kubernetes.io',
    'pkg.crossplane.io',
    'xfam.dev',
  ]) {
    it(`refuses "${group}"`, () => void expect(reservedGroupProblem(group)).to.contain(group));
  }
  for (const group of ['nop.crossplane.io', 'kubernetes.crossplane.io', 'cluster.x-k8s.io', 's3.aws.upbound.io']) {
    it(`allows ${group}`, () => void expect(reservedGroupProblem(group)).to.equal(undefined));
  }
});

describe('the roles of revisions and families', () => {
  it('let an account at a kind exactly when its owner shares its label and its publisher', () => {
    const origins = fc.array(fc.tuple(fc.constantFrom('acme', 'other'), fc.constantFrom('a', 'b', '')), {
      maxLength: 7,
    });
    const property = fc.property(origins, (list) => {
      const sets = setsOf(list.map(([org, family], n) => member(`p${n}`, [`things.p${n}.io`], org, family)));
      for (const [n, [org, family]] of list.entries()) {
        for (const [m, [theirOrg, theirs]] of list.entries()) {
          const shares = n === m || (family !== '' && family === theirs && org === theirOrg);
          expect(can(sets, `p${n}`, 'update', `things.p${m}.io`)).to.equal(shares);
        }
      }
    });
    fc.assert(property, { seed: 6 });
  });

  it('give siblings reads and usages alone under read access', () => {
    const config = member('config', ['providerconfigs.a.io', 'providerconfigusages.a.io']);
    const sets = setsOf([config, member('s3', ['buckets.s3.io'])], 'read');
    expect(can(sets, 's3', 'watch', 'providerconfigs.a.io')).to.equal(true);
    expect(can(sets, 's3', 'update', 'providerconfigs.a.io')).to.equal(false);
    expect(can(sets, 's3', 'create', 'providerconfigusages.a.io')).to.equal(true);
    expect(can(sets, 's3', 'update', 'buckets.s3.io')).to.equal(true);
  });

  it('cover live, owned CRDs, also through MRDs, and neither reserved groups nor what status claims', () => {
    const objectRefs = [
      { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', name: 'claimed.a.io' },
    ];
    const revision = revisionOf('s3', { status: { objectRefs } });
    const owned = (name: string, owner?: KubeObject, kind = CRD) => ({
      apiVersion: 'v1',
      kind,
      metadata: { name, uid: name, ownerReferences: owner && [referenceTo(owner)] },
    });
    const mrds = ['active.a.io', 'inactive.a.io', 'claimed.a.io'].map((name) => owned(name, revision, MRD));
    const crds = [
      owned('direct.a.io', revision),
      owned('active.a.io', mrds[0]),
      owned('claimed.a.io'),
      owned('roles.rbac.authorization.k8s.io', revision),
    ];
    const [grantee] = listGrantees(stateWith({ revision, crds, mrds, config: runtimeConfig('default') }));
    expect(grantee).to.deep.include({ kinds: ['active.a.io', 'direct.a.io'], accounts: ['s3-1'] });
  });

  for (const [what, options, kinds, suffixes] of [
    ['a provider', {}, ['a.b.io'], ['system', 'aggregate-to-edit', 'aggregate-to-view', 'aggregate-to-xfam']],
    ['a provider with no kinds', {}, [], []],
    ['a member with no kinds', { family: 'fam' }, [], ['system']],
    ['a member with nothing to run', { family: 'fam', metadata: { annotations: { [RUNTIME]: 'none' } } }, [], []],
  ] as const) {
    it(`are ${suffixes.length} for ${what}`, () => {
      const { roles } = revisionRoles({ revision: revisionOf('s3', options), kinds, accounts: [] }, 'ns');
      expect(roles.map(({ metadata }) => metadata.name)).to.eql(
        suffixes.map((suffix) => `crossplane:provider:s3-1:${suffix}`),
      );
    });
  }

  it('let a safe-start provider alone watch CRDs', () => {
    const safe = {
      ...member('safe', ['a.b.io']),
      revision: revisionOf('safe', { status: { capabilities: ['SafeStart'] } }),
    };
    const sets = setsOf([safe, member('plain', ['c.d.io'])]);
    const watches = (account: string) => can(sets, account, 'watch', 'customresourcedefinitions.apiextensions.k8s.io');
    expect([watches('safe'), watches('plain')]).to.eql([true, false]);
  });
});

describe('exclusionsOf', () => {
  for (const [why, packages, excluded] of [
    ['nobody under one publisher', ['acme/a', 'acme/b'], []],
    ['the minority', ['other/c', 'acme/a', 'acme/b'], ['c-1']],
    ['the majority, if the config provider is elsewhere', ['other/a', 'other/b', 'acme/fam'], ['a-1', 'b-1']],
  ] as const) {
    it(`leaves out ${why}`, () => {
      const revisions = packages
        .map((path) => path.split('/'))
        .map(([org, name = '']) => member(name, [], org).revision);
      expect([...findFamilyExclusions(revisions, publishers).keys()]).to.eql(excluded);
    });
  }
});

describe('accountsToBind', () => {
  const [old, next] = [revisionOf('s3', { spec: { desiredState: 'Inactive' } }), revisionOf('s3', { number: 2 })];
  const shared = { serviceAccountTemplate: { metadata: { name: 'irsa' } } };

  for (const [when, spec, hasPods, bound, expected] of [
    ['nothing of it runs', {}, false, [old], []],
    ['its pods are ending', {}, true, [old, next], ['s3-1']],
    ['its successor on the same account is not bound yet', shared, false, [old], ['irsa']],
    ['that successor is bound', shared, false, [old, next], []],
  ] as const) {
    it(`binds a predecessor to [${expected.join()}] when ${when}`, () => {
      const pods = hasPods ? [{ kind: 'Pod', metadata: { name: 'old', labels: podSelector(old) } }] : [];
      const state = stateWith({ old, next, pods, config: runtimeConfig('default', spec) });
      const accounts = accountsToBind(old, state, (revision) => bound.some((candidate) => candidate === revision));
      expect(accounts).to.eql(expected);
    });
  }
});

describe('compositeRoles', () => {
  for (const [group, plural] of [
    ['rbac.authorization.k8s.io', 'roles'],
    ['*', 'things'],
    ['a.io', '*'],
  ] as const) {
    it(`grants nothing on ${plural} in ${group}`, () => {
      expect(
        compositeRoles({ apiVersion: 'v1', kind: 'X', metadata: { name: 'x' }, spec: { group, names: { plural } } }),
      ).to.eql([]);
    });
  }
});
