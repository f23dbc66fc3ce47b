import { expect } from 'chai';
import { MemoryCatalog, ORG, repositoryOf } from '../../../test/support/catalog.ts';
import { identities } from './identity.ts';
import type { Installation } from './resolution.ts';
import { resolveCluster } from './resolve.ts';

const OTHER = 'mirror.example.com/fork';
const DIGEST = `sha256:${'d'.repeat(64)}`;

describe('resolving a cluster', () => {
  let registry: MemoryCatalog;

  beforeEach(() => {
    registry = new MemoryCatalog();
    for (const version of ['v1.0.0', 'v2.0.0', 'v3.0.0']) {
      registry.publish('config', version);
      registry.publish('s3', version, { config: `>=${version}` });
      for (const pinned of ['rds', 'sqs']) registry.publish(pinned, version, { config: version });
    }
  });

  async function resolve(
    installations: Installation[],
    { aliased = false, moveDependencies = true, includeFunctions = false } = {},
  ) {
    const alias = {
      apiVersion: '',
      kind: 'PackageAlias' as const,
      metadata: { name: 'a' },
      spec: { prefixes: [ORG, OTHER] },
    };
    const cluster = {
      installations,
      identities: identities(aliased ? [alias] : [], []),
      moveDependencies,
      includeFunctions,
    };
    const { outcomes, changes, unneeded } = await resolveCluster(cluster, registry);
    const outcome = (name: string) => outcomes.get(`Provider/${name}`);
    return {
      outcome,
      unneeded,
      raw: changes,
      changes: changes.map((it) => `${it.action} ${it.name} ${it.reference.replace(`${ORG}/`, '')}`),
      states: Object.fromEntries(installations.map(({ name }) => [name, outcome(name)?.state])),
      message: (name: string) => (outcome(name) as { message: string }).message.replaceAll(`${ORG}/`, ''),
    };
  }

  describe('a dependency whose dependents move to another publisher', () => {
    const repointed = (name) => {
      const wanted = registry.publish(`${OTHER}/${name}`, 'v1.0.0', { [`${OTHER}/config`]: '>=v1.0.0' });
      return registry.running(name, 'v1.0.0', 'v1.0.0', { reference: wanted.reference, wanted });
    };
    beforeEach(() => {
      for (const version of ['v1.0.0', 'v2.0.0']) registry.publish(`${OTHER}/config`, version);
    });

    it('follows in place, at its version, once all have been repointed', async () => {
      const { changes, states } = await resolve([
        registry.automatic('config', 'v1.0.0'),
        repointed('s3'),
        repointed('rds'),
      ]);
      expect(changes).to.deep.equal([`move acme-config ${OTHER}/config:v1.0.0`]);
      expect(states).to.include({ s3: 'resolved', rds: 'resolved' });
    });

    it('stays while one still needs it where it is', async () => {
      const { raw } = await resolve([
        registry.automatic('config', 'v1.0.0'),
        repointed('s3'),
        registry.running('rds', 'v1.0.0'),
      ]);
      expect(raw.filter(({ action }) => action === 'move')).to.deep.equal([]);
    });
  });

  describe('a dependency that is installed from another host', () => {
    const mirrored = (digest) => {
      Object.assign(registry.get('config', 'v3.0.0'), { digest: DIGEST });
      Object.assign(registry.publish(`${OTHER}/config`, 'v3.0.0'), { digest });
      return [registry.running(`${OTHER}/config`, 'v3.0.0'), registry.declare('s3', 'v1.0.0')];
    };

    it('is met by the package with its digest', async () => {
      const { changes, outcome } = await resolve(mirrored(DIGEST));
      expect(changes).to.deep.equal([]);
      expect(outcome('s3')).to.have.nested.property('edges[0].key', 'Provider/config');
    });

    it('names the alias, and installs nothing, where one with another digest has its CRDs', async () => {
      Object.assign(registry, { crds: async () => ['providerconfigs.acme.io'] });
      const { changes, message } = await resolve(mirrored(`sha256:${'e'.repeat(64)}`));
      expect(changes).to.deep.equal([]);
      expect(message('s3')).to.contain(`PackageAlias whose spec.prefixes are ${ORG} and ${OTHER}`);
    });

    it('is installed beside a package that only shares its last name', async () => {
      Object.assign(registry, { crds: async (reference) => [reference] });
      const { changes } = await resolve(mirrored(`sha256:${'e'.repeat(64)}`));
      expect(changes).to.deep.equal(['install acme-config config:v3.0.0']);
    });
  });

  describe('a new dependency', () => {
    it('takes the highest release, and only that one is read', async () => {
      for (const tag of ['v9', 'latest', 'v4.0.0-rc.1']) registry.publish('config', tag);
      const { changes, raw } = await resolve([registry.declare('s3', 'v1.0.0')]);
      expect(changes).to.deep.equal(['install acme-config config:v3.0.0']);
      expect(raw[0]?.reason).to.equal('s3 needs >=v1.0.0');
      expect(registry.asked).to.deep.equal(['tags config', 'release config:v3.0.0']);
    });

    it('is found by its manifest when it is pinned, with or without the v', async () => {
      registry.unlisted.add(registry.publish('config', 'v1.5.0').reference);
      registry.publish('app', 'v1.0.0', { config: '1.5.0' });
      const { changes } = await resolve([registry.declare('app', 'v1.0.0'), registry.declare('s3', 'v1.0.0')]);
      expect(changes).to.deep.equal(['install acme-config config:v1.5.0']);
      expect(registry.asked).not.to.include('tags config');
    });

    it('is installed by digest when it is pinned to one', async () => {
      registry.publish('config', DIGEST);
      registry.publish('app', 'v1.0.0', { config: DIGEST });
      const { changes, states } = await resolve([registry.declare('app', 'v1.0.0'), registry.declare('s3', 'v1.0.0')]);
      expect(changes).to.deep.equal([`install acme-config config@${DIGEST}`]);
      expect(states).to.deep.equal({ app: 'resolved', s3: 'conflict' });
    });

    it('gives way to an older one that fits the rest, and comes before its dependents', async () => {
      registry.publish('app', 'v1.0.0', { s3: '>=v1.0.0', config: '<v3.0.0' });
      const { changes } = await resolve([registry.declare('app', 'v1.0.0')]);
      expect(changes).to.deep.equal(['install acme-config config:v2.0.0', 'install acme-s3 s3:v2.0.0']);
    });

    it('gets another name when its own is taken', async () => {
      const { raw } = await resolve([
        registry.declare('s3', 'v1.0.0'),
        registry.running('x', 'v1.0.0', 'v1.0.0', { name: 'acme-config' }),
      ]);
      expect(raw[0]?.name).to.match(/^acme-config-[0-9a-f]{8}$/);
    });

    it('inherits pull secrets down a chain, within one registry', async () => {
      registry.publish(`${OTHER}/lib`, 'v1.0.0');
      registry.publish('app', 'v1.0.0', { s3: 'v1.0.0', [`${OTHER}/lib`]: '*' });
      const { raw } = await resolve([registry.declare('app', 'v1.0.0', { pullSecrets: ['login'] })]);
      const secrets = Object.fromEntries(raw.map(({ name, pullSecrets }) => [name, pullSecrets]));
      expect(secrets).to.deep.equal({ 'acme-config': ['login'], 'acme-s3': ['login'], 'fork-lib': [] });
      expect(registry.asked).to.include('tags config login').and.include(`tags ${OTHER}/lib`);
    });

    it('is not created beside a declared package that has not been fetched yet', async () => {
      const { changes, states, outcome } = await resolve([
        registry.declare('s3', 'v1.0.0'),
        registry.declare('config', 'v2.0.0', { wanted: undefined }),
      ]);
      expect({ changes, states }).to.deep.equal({ changes: [], states: { s3: 'resolved', config: 'unknown' } });
      expect(outcome('s3')).to.have.nested.property('edges[0].reference', `${ORG}/config:v2.0.0`);
    });

    it('is installed, or reported as a conflict, if it is a Function and Functions are included', async () => {
      for (const version of ['v1.0.0', 'v2.0.0']) registry.publish('render', version);
      const dependencies = [{ kind: 'Function', package: repositoryOf('render'), constraint: '>=v2.0.0' }];
      Object.assign(registry.publish('app', 'v1.0.0'), { dependencies });
      const app = registry.declare('app', 'v1.0.0');

      const fresh = await resolve([app], { includeFunctions: true });
      expect(fresh.raw).to.have.length(1);
      expect(fresh.raw[0]).to.include({ kind: 'Function', reference: `${ORG}/render:v2.0.0` });
      expect(fresh.outcome('app')).to.deep.include({ state: 'resolved', skipped: [] });

      const old = registry.running('render', 'v1.0.0', 'v1.0.0', { kind: 'Function' });
      const { message } = await resolve([old, app], { includeFunctions: true });
      expect(message('app')).to.contain('Function/render is at v1.0.0');
    });

    it('is skipped if it is a Function, or if its dependent says so', async () => {
      const dependencies = [{ kind: 'Function', package: `${ORG}/fn`, constraint: '*' } as const];
      const { changes, outcome } = await resolve([
        registry.declare('app', 'v1.0.0', { wanted: { reference: `${ORG}/app:v1.0.0`, dependencies } }),
        registry.declare('s3', 'v1.0.0', { skipDependencyResolution: true }),
      ]);
      expect(changes).to.deep.equal([]);
      expect(outcome('app')).to.deep.equal({ state: 'resolved', edges: [], skipped: dependencies });
    });
  });

  describe('an installed dependency', () => {
    it('stays, with no question to the registry, while it fits', async () => {
      const { changes } = await resolve([registry.running('s3', 'v1.0.0'), registry.automatic('config', 'v1.0.0')]);
      expect([changes, registry.asked]).to.deep.equal([[], []]);
    });

    it('takes the least step that a dependent needs', async () => {
      const { changes, outcome } = await resolve([
        registry.running('s3', 'v1.0.0', 'v2.0.0'),
        registry.automatic('config', 'v1.0.0'),
      ]);
      expect(changes).to.deep.equal(['move acme-config config:v2.0.0']);
      expect(outcome('s3')).to.have.nested.property('edges[0].reference', `${ORG}/config:v2.0.0`);
    });

    it('stays when moves are off, and the message names the gate', async () => {
      const installations = [registry.running('s3', 'v1.0.0', 'v2.0.0'), registry.automatic('config', 'v1.0.0')];
      const { changes, message } = await resolve(installations, { moveDependencies: false });
      expect(changes).to.deep.equal([]);
      expect(message('s3')).to.contain('DependencyUpgrades');
    });

    it('moves with a pinned family once every member is bumped, and not before', async () => {
      const [config, rds] = [registry.automatic('config', 'v1.0.0'), registry.running('rds', 'v1.0.0', 'v2.0.0')];
      const half = await resolve([config, rds, registry.running('sqs', 'v1.0.0')]);
      expect([half.changes, half.states]).to.deep.equal([
        [],
        { 'acme-config': 'resolved', rds: 'conflict', sqs: 'resolved' },
      ]);
      const whole = await resolve([config, rds, registry.running('sqs', 'v1.0.0', 'v2.0.0')]);
      expect(whole.changes).to.deep.equal(['move acme-config config:v2.0.0']);
      expect(Object.values(whole.states)).to.deep.equal(['resolved', 'resolved', 'resolved']);
    });

    it('does not move back or on while its own upgrade is pending', async () => {
      const { changes, outcome } = await resolve([
        registry.automatic('config', 'v2.0.0', { wanted: undefined, running: registry.get('config', 'v1.0.0') }),
        registry.running('s3', 'v1.0.0'),
      ]);
      expect(changes).to.deep.equal([]);
      expect(outcome('s3')).to.have.nested.property('edges[0].reference', `${ORG}/config:v1.0.0`);
    });

    it('is not moved back for a release that is on its way out, as after a restart in mid-upgrade', async () => {
      const outgoing = registry.running('rds', 'v1.0.0', 'v2.0.0', { wanted: undefined });
      for (const runs of ['v1.0.0', 'v2.0.0']) {
        const config = registry.automatic('config', 'v2.0.0', { running: registry.get('config', runs) });
        expect((await resolve([config, outgoing])).changes).to.deep.equal([]);
      }
    });

    it('serves running dependents while it is being deleted, and no new ones', async () => {
      const { states, message } = await resolve([
        registry.automatic('config', 'v1.0.0', { deleting: true, wanted: undefined }),
        registry.running('s3', 'v1.0.0'),
        registry.declare('rds', 'v1.0.0'),
      ]);
      expect(states).to.include({ s3: 'resolved', rds: 'conflict' });
      expect(message('rds')).to.contain('Provider/acme-config is being deleted');
    });

    it('is unneeded once no release needs it', async () => {
      const { unneeded } = await resolve([registry.automatic('config', 'v1.0.0'), registry.automatic('s3', 'v1.0.0')]);
      expect(unneeded).to.deep.equal(['Provider/acme-s3']);
    });
  });

  describe('a failure', () => {
    it('names each package and constraint, on the newcomer alone', async () => {
      registry.publish('legacy', 'v1.0.0', { config: '<v2.0.0' });
      const { states, message } = await resolve([
        registry.declare('s3', 'v2.0.0'),
        registry.running('legacy', 'v1.0.0'),
        registry.automatic('config', 'v1.0.0'),
      ]);
      expect(states).to.deep.equal({ s3: 'conflict', legacy: 'resolved', 'acme-config': 'resolved' });
      expect(message('s3')).to.equal(
        'Provider/s3 v2.0.0 needs config >=v2.0.0. Provider/legacy v1.0.0 needs config <v2.0.0. ' +
          'config has only v1.0.0, v2.0.0 and v3.0.0. Choose another version of Provider/s3, or change Provider/legacy.',
      );
    });

    it('says that a declared dependency is not moved', async () => {
      const { message } = await resolve([registry.declare('s3', 'v2.0.0'), registry.running('config', 'v1.0.0')]);
      expect(message('s3')).to.contain("Provider/config is at v1.0.0, and is not xfam's to move.");
    });

    it('falls on a declared dependency whose change would break a dependent', async () => {
      const { states } = await resolve([
        registry.running('config', 'v2.0.0', 'v1.0.0'),
        registry.running('s3', 'v2.0.0'),
      ]);
      expect(states).to.deep.equal({ config: 'conflict', s3: 'resolved' });
    });

    for (const [needs, words] of [
      [{ absent: '>=v1.0.0' }, 'The registry has no released version of absent'],
      [{ config: 'v7.0.0' }, 'config has no v7.0.0'],
      [{ config: 'newest' }, '"newest" (which is no valid constraint)'],
      [{ 'acme/config': '*' }, 'acme/config cannot be installed'],
    ] as const) {
      it(`says: ${words}`, async () => {
        registry.publish('app', 'v1.0.0', needs);
        const { message, states } = await resolve([
          registry.declare('app', 'v1.0.0'),
          registry.declare('s3', 'v1.0.0'),
        ]);
        expect(message('app')).to.contain(words);
        expect(states['s3']).to.equal('resolved');
      });
    }

    it('of a registry stays with its dependents, and makes nobody settle for less', async () => {
      registry.publish('lib', 'v1.0.0');
      registry.publish('lib', 'v2.0.0', { far: '*' });
      registry.publish('app', 'v1.0.0', { lib: '*' });
      registry.unreachable.add(repositoryOf('far'));
      const { states, changes, message } = await resolve([
        registry.declare('app', 'v1.0.0'),
        registry.declare('s3', 'v1.0.0'),
      ]);
      expect(states).to.deep.equal({ app: 'unavailable', s3: 'resolved' });
      expect(changes).to.deep.equal(['install acme-config config:v3.0.0']);
      expect(message('app')).to.contain('far cannot be looked up: the registry does not answer.');
    });

    it('by a cycle is reported on its members', async () => {
      for (const [name, next] of Object.entries({ a: 'b', b: 'c', c: 'b', d: 'd' })) {
        registry.publish(name, 'v1.0.0', { [next]: '*' });
      }
      const { states } = await resolve(['a', 'b', 'c', 'd'].map((name) => registry.declare(name, 'v1.0.0')));
      expect(states).to.deep.equal({ a: 'resolved', b: 'cycle', c: 'cycle', d: 'cycle' });
    });
  });

  describe('an identity', () => {
    it('belongs to the package that runs, else to the older one', async () => {
      const later = { createdAt: '2026-01-01T00:00:00Z', name: 'later' };
      const older = registry.declare('config', 'v1.0.0');
      const fresh = await resolve([registry.declare('config', 'v2.0.0', later), older]);
      expect(fresh.outcome('later')).to.include({ state: 'duplicate', of: 'Provider/config' });
      const running = await resolve([registry.running('config', 'v2.0.0', 'v2.0.0', later), older]);
      expect(running.states).to.deep.equal({ later: 'resolved', config: 'duplicate' });
    });

    it('passes from an automatic package to a declared one that fits, and to no other', async () => {
      const installed = [registry.running('s3', 'v2.0.0'), registry.automatic('config', 'v2.0.0')];
      const fitting = await resolve([...installed, registry.declare('config', 'v3.0.0')]);
      expect(fitting.outcome('acme-config')).to.deep.equal({ state: 'replaced', by: 'Provider/config' });
      const tooOld = await resolve([...installed, registry.declare('config', 'v1.0.0')]);
      expect(tooOld.states).to.deep.equal({ s3: 'resolved', 'acme-config': 'resolved', config: 'conflict' });
    });

    it('passes from a package that is being deleted to a newcomer', async () => {
      const going = registry.running('config', 'v1.0.0', 'v1.0.0', { name: 'old', deleting: true });
      const { states } = await resolve([going, registry.declare('config', 'v2.0.0'), registry.running('s3', 'v1.0.0')]);
      expect(states).to.include({ config: 'resolved', s3: 'resolved' });
    });

    it('follows its dependents to an aliased publisher once the last has gone there', async () => {
      registry.publish(`${OTHER}/config`, 'v1.0.0');
      registry.publish(`${OTHER}/config`, 'v2.0.0');
      registry.publish(`${OTHER}/s3`, 'v1.0.0', { [`${OTHER}/config`]: '>=v1.0.0' });
      const installed = [registry.running(`${OTHER}/s3`, 'v1.0.0'), registry.automatic('config', 'v1.0.0')];
      const mixed = await resolve([...installed, registry.running('rds', 'v1.0.0')], { aliased: true });
      expect([mixed.changes, registry.asked]).to.deep.equal([[], []]);
      const gone = await resolve(installed, { aliased: true });
      expect(gone.changes).to.deep.equal([`move acme-config ${OTHER}/config:v1.0.0`]);
    });
  });
});
