// `xfam doctor` on one cluster that has every ailment at once, and no manager to heal any.
import { expect } from 'chai';
import { MRDS } from '../../apis/activation-policy.ts';
import { CLUSTER_ROLE_BINDINGS, CRDS, SERVICES } from '../../apis/builtin.ts';
import { ownersOf, referenceTo, type KubeObject } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import type { Diagnosis } from '../../pkg/command/doctor/diagnosis.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, type TestSandbox } from '../support/sandbox.ts';
import { WEBHOOK } from '../support/schemas.ts';
import { CONTROLLER_CONFIGS, enterInLock, initCrossplane, installAsCrossplane, put } from './crossplane.ts';

type Reported = Omit<Diagnosis, 'repair'> & { repairable: boolean };

const TWIN = 'provider-family-twin';
/** The code, words of the summary, the severity, and whether --fix repairs it. */
const AILMENTS = [
  ['StaleLockEntry', 'ghost-1', 'problem', true],
  ['DuplicateLockEntry', TWIN, 'problem', false],
  ['DuplicateConfigProvider', `twin-${TWIN}`, 'problem', true],
  ['VanishedController', 'things.restored.io', 'problem', true],
  ['NoController', 'things.left.io', 'problem', false],
  ['TerminatingCrd', 'things.dying.io is being deleted, with 1 object', 'problem', false],
  ['TruncatedObjectRefs', 'lack things.cut.io', 'problem', true],
  ['TruncatedObjectRefs', 'lack others.torn.io', 'problem', false],
  ['MissingPermissions', 'may not watch things.unbound.io', 'problem', false],
  ['DeadConversionWebhook', 'things.dead.io', 'problem', false],
  ['ControllerConfig', 'tuned', 'warning', true],
  ['MissingRegistry', 'short/short:v1.0.0', 'warning', true],
  ['VersionSkew', 'v1.1.0', 'warning', false],
  ['UnusedService', 'idle', 'note', false],
  ['CrdCount', 'a budget of 10', 'warning', false],
] as const;

describe('xfam doctor', () => {
  let box: TestSandbox;
  const kept: (() => Promise<void>)[] = [];
  const install = (name: string, options = {}) =>
    installAsCrossplane(box, name, name, { kinds: [`things.${name}.io`], ...options });
  const keep = async (kind: string) => void kept.push(await packagesIn(box).keep(kind));
  const ownerNames = (object: KubeObject | undefined) => object && ownersOf(object).map(({ name }) => name);

  async function doctor(...args: string[]) {
    // One package names no registry. Should it ever be asked for, the request ends at the sandbox.
    const env = { HTTPS_PROXY: `http://${box.registry}`, https_proxy: `http://${box.registry}` };
    const { code, stdout, stderr } = await box.cli(['doctor', '-o', 'json', ...args], { env });
    expect(stdout, stderr).not.to.equal('');
    return { code, ...(JSON.parse(stdout) as Record<'findings' | 'repaired', Reported[]>) };
  }

  before(async () => {
    box = await startTestSandbox();
    await initCrossplane(box);
    await install('sound');
    await install('wrapped', { shape: 'mrd' });
    await install('old', { shape: '1.20' });
  });
  after(() => box.stop());

  it('finds no fault with a sound cluster', async () => {
    const { code, stdout } = await box.cli(['doctor']);
    expect(stdout)
      .to.match(/^note: CrdCount\n/)
      .and.contain('0 problems, 0 warnings.');
    expect(code).to.equal(0);
  });

  describe('on an ailing cluster', () => {
    let found: Awaited<ReturnType<typeof doctor>>;

    async function damageOwnership() {
      await enterInLock(box, 'ghost-1', 'r.example.com/acme/ghost');
      const config = {
        kinds: ['providerconfigs.twin.io', 'things.twin.io'],
        repository: TWIN,
        inFamily: true,
        shape: 'mrd',
      } as const;
      await install('dying');
      await installAsCrossplane(box, 'twin', `twin-${TWIN}`, { ...config, neededBy: 'dying' });
      await installAsCrossplane(box, 'twin', TWIN, { ...config, staged: true });

      const gone = {
        apiVersion: 'pkg.crossplane.io/v1',
        kind: 'ProviderRevision',
        metadata: { name: 'gone-1', uid: 'gone' },
      };
      const { spec } = crd('things.restored.io');
      await put(box, CRDS, { name: 'things.restored.io', ownerReferences: [referenceTo(gone, true)] }, { spec });
      const left = crd('things.left.io');
      await put(box, CRDS, left.metadata, {
        spec: { ...left.spec, names: { ...left.spec.names, categories: ['crossplane', 'managed'] } },
      });
      for (const kind of [...config.kinds, 'things.restored.io', 'things.left.io']) await keep(kind);

      await packagesIn(box).keep('things.dying.io');
      await box.kube
        .objects(resourceNamed('things.dying.io'))
        .patch('precious', { metadata: { finalizers: ['a.io/b'] } });
      await box.kube.metadata(CRDS).delete('things.dying.io');
    }

    async function truncate(name: string, kinds: string[], shape: string) {
      const { metadata } = (await install(name, { kinds, shape })).revision;
      const revisions = box.kube.objects(PROVIDER_REVISIONS);
      const objectRefs = (await revisions.get(metadata.name))?.status?.objectRefs?.slice(0, -1);
      await revisions.patch(metadata.name, { status: { objectRefs } }, { subresource: 'status' });
    }

    async function damageRuntimes() {
      const { revision } = await install('unbound');
      await box.kube.objects(CLUSTER_ROLE_BINDINGS).delete(`crossplane:provider:${revision.metadata.name}:system`);
      await install('dead', { crd: { versions: ['v1beta1', 'v1'], ...WEBHOOK } });
      await box.kube.objects(SERVICES).delete('dead', { namespace: box.namespace });
      await keep('things.dead.io');
      await put(box, CONTROLLER_CONFIGS, { name: 'tuning' }, { spec: { args: ['--debug'] } });
      await install('tuned', { shape: '1.20', spec: { controllerConfigRef: { name: 'tuning' } } });
      await install('short', { shape: '1.20', spec: { package: 'short/short:v1.0.0' } });
    }

    before(async () => {
      await damageOwnership();
      await damageRuntimes();
      await truncate('cut', ['things.cut.io'], 'mrd');
      await truncate('torn', ['things.torn.io', 'others.torn.io'], '2.3');
      await box.kube.metadata(CRDS).delete('others.torn.io');
      await installAsCrossplane(box, 'skew', 'idle', { kinds: ['things.idle.io'], inFamily: true });
      await installAsCrossplane(box, 'skew', 'busy', { kinds: ['things.busy.io'], inFamily: true, tag: 'v1.1.0' });
      await keep('things.busy.io');
      found = await doctor('--crd-budget', '10');
    });

    for (const [code, words, severity, repairable] of AILMENTS) {
      it(`finds ${code}: ${words}`, () => {
        const finding = found.findings.find((it) => it.code === code && it.summary.includes(words));
        expect(finding, JSON.stringify(found.findings, undefined, 1)).to.include({ severity, repairable });
      });
    }

    it('finds nothing else, gives each a cause and a remedy, and fails', () => {
      expect(found.findings.map(({ code }) => code)).to.have.members(AILMENTS.map(([code]) => code));
      expect(found.findings.filter(({ cause, remedy }) => !cause || !remedy)).to.eql([]);
      expect(found.code).to.equal(1);
    });

    it('changes nothing without consent', async () => {
      expect((await box.cli(['doctor', '--fix', '--offline'])).stderr).to.contain('Add --yes');
      const writes = box.audited('cli').filter(({ verb }) => !['get', 'list'].includes(verb));
      expect([...new Set(writes.map(({ resource }) => resource))]).to.eql(['subjectaccessreviews']);
    });

    it('repairs what it offered to, and loses no object', async () => {
      const { findings, repaired } = await doctor('--fix', '--yes', '--offline');
      // With no manager running, deleting the duplicate leaves a Lock entry, which is repaired too.
      expect(repaired).to.include.deep.members(found.findings.filter(({ repairable }) => repairable));
      expect(findings.filter(({ repairable }) => repairable)).to.eql([]);
      for (const intact of kept) await intact();
    });

    it('has made the declared config provider an owner before it deleted the other', async () => {
      expect(await box.kube.objects(PROVIDERS).get(`twin-${TWIN}`)).to.equal(undefined);
      expect(ownerNames(await box.kube.metadata(CRDS).get('providerconfigs.twin.io'))).to.include(TWIN);
      expect(ownerNames(await box.kube.metadata(MRDS).get('things.twin.io'))).to.include(TWIN);
    });

    it('has left a Lock with each source once, and a CRD that the garbage collector will not take', async () => {
      const sources = (await box.kube.objects(LOCKS).get(LOCK_NAME))?.packages?.map(({ source }) =>
        source.split('/').at(-1),
      );
      expect(sources?.filter((source) => source === TWIN || source === 'ghost')).to.eql([TWIN]);
      expect(ownerNames(await box.kube.metadata(CRDS).get('things.restored.io'))).to.eql([]);
    });

    it('has listed the MRD again, and converted what only 1.20 reads', async () => {
      const p = packagesIn(box, 'short');
      expect((await p.revisions('cut'))[0]?.status?.objectRefs?.[0]).to.include({
        kind: MRDS.kind,
        name: 'things.cut.io',
      });
      expect((await box.kube.objects(PROVIDERS).get('short'))?.spec.package).to.equal(p.reference('short', 'v1.0.0'));
      expect(JSON.stringify(await box.kube.objects(RUNTIME_CONFIGS).get('tuning'))).to.contain('--debug');
      for (const tuned of [await box.kube.objects(PROVIDERS).get('tuned'), ...(await p.revisions('tuned'))]) {
        expect([tuned?.spec.runtimeConfigRef.name, tuned?.spec.controllerConfigRef]).to.eql(['tuning', undefined]);
      }
    });
  });
});
