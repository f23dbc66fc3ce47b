// The check before cutover, the census and storage migration, on a real API server with no manager.
import { expect } from 'chai';
import { CRDS } from '../../apis/builtin.ts';
import { summarizeCrd, type CrdVersion, type CustomResourceDefinition, type JsonSchema } from '../../apis/crd.ts';
import type { Unstructured } from '../../apis/kubernetes.ts';
import type { Kube } from '../../pkg/client/kube/api.ts';
import { deleteCrdsIfEmpty, removeEmptyCrds } from '../../pkg/cluster/crd-removal.ts';
import { countObjects, servedResource } from '../../pkg/cluster/objects.ts';
import { preflight, type PreflightOptions } from '../../pkg/cluster/preflight.ts';
import { finishMigration, prepareMigration } from '../../pkg/cluster/storage.ts';
import { storageVersionName } from '../../pkg/format/crd/spec.ts';
import type { PackageContent } from '../../pkg/format/xpkg/content.ts';
import { messageOf } from '../../pkg/util/errors.ts';
import { reading } from '../support/memory-source.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { bucketCrd, object, TEXT, version, WEBHOOK } from '../support/schemas.ts';

type Spec = Partial<CustomResourceDefinition['spec']>;

const SIZED = object({ size: TEXT, tier: TEXT });
const sized = (name: string, spec: JsonSchema = SIZED) => version(name, { spec });
const crdIn = (group: string, versions: CrdVersion[], spec: Spec = {}) =>
  bucketCrd(versions, { group: `${group}.acme.io`, ...spec });

/** Its Service does not exist, so the API server has nowhere to send a review. */
const DEAD_WEBHOOK: Spec = {
  conversion: {
    strategy: 'Webhook',
    webhook: { clientConfig: { service: { name: 'gone', namespace: 'default' } }, conversionReviewVersions: ['v1'] },
  },
};

describe('stored objects', () => {
  let box: TestSandbox;
  let kube: Kube;
  before(async () => {
    box = await startTestSandbox();
    ({ kube } = box.context());
  });
  after(() => box.stop());

  async function install(crd: CustomResourceDefinition, specs: Record<string, object> = {}) {
    const live = await box.kube.objects(CRDS).create(crd);
    const objects = box.kube.objects(servedResource(crd));
    await until('the kind to be served', () => objects.list());
    const common = { apiVersion: `${crd.spec.group}/${storageVersionName(crd)}`, kind: 'Bucket' };
    const create = ([key, spec]: [string, object]) => {
      const [name = '', namespace] = key.split('/').reverse();
      return objects.create({ ...common, metadata: { name, namespace }, spec });
    };
    return { live, stored: await Promise.all(Object.entries(specs).map(create)) };
  }

  function check(crds: CustomResourceDefinition[], options: PreflightOptions = { dryRun: true }) {
    const objects = crds.map((crd) => ({ ...crd, name: crd.metadata.name, hash: '', crd: summarizeCrd(crd) }));
    const content = {
      ...reading(({ name }) => crds.find((crd) => crd.metadata.name === name) as unknown as Unstructured),
    } as PackageContent;
    return preflight(kube, content, objects, options);
  }

  async function requestsOf(act: () => Promise<unknown>): Promise<string[]> {
    const before = box.audited().length;
    await act();
    // The audit log trails the answers, so a marker shows when it has caught up.
    await kube.objects(CRDS).get('marker');
    const seen = () => box.audited().slice(before);
    await until('the audit log', () => seen().some(({ name }) => name === 'marker'));
    return seen()
      .filter(({ name }) => name !== 'marker')
      .map(({ verb, resource, dryRun }) => `${dryRun ? 'dry ' : ''}${verb} ${resource}`);
  }

  const failureOf = (promise: Promise<unknown>) => promise.then(() => 'no failure', messageOf);

  describe('preflight', () => {
    it('holds for the objects that a change touches, over pages and namespaces, and only reads', async () => {
      const spared = Array.from({ length: 260 }, (_, at) => [`default/b${at}`, { size: 'S' }]);
      const specs = { ...Object.fromEntries(spared), 'kube-public/precious': { size: 'S', tier: 'cold' } };
      await install(crdIn('paged', [sized('v1')], { scope: 'Namespaced' }), specs);
      const next = crdIn('paged', [sized('v1', object({ size: { ...TEXT, enum: ['S'] } }))], { scope: 'Namespaced' });

      const requests = await requestsOf(async () => {
        expect((await check([next], { dryRun: false })).findings.map(({ message }) => message)).to.eql([
          'buckets.paged.acme.io: spec.tier is removed, which would prune it from Bucket kube-public/precious.',
          'buckets.paged.acme.io: spec.size allows only "S". No stored object is harmed.',
        ]);
      });
      expect(requests).to.eql(['get customresourcedefinitions', 'list buckets', 'list buckets']);
    });

    it('tries only what differs, and lists nothing for an addition', async () => {
      const same = crdIn('same', [sized('v1')]);
      await Promise.all([install(same), install(crdIn('grows', [sized('v1')]), { precious: {} })]);
      const grown = crdIn('grows', [sized('v1'), sized('v2')], WEBHOOK);

      const requests = await requestsOf(async () => {
        const { crds, findings, reversible } = await check([same, grown, crdIn('new', [sized('v1')], WEBHOOK)]);
        expect(crds.map(({ change }) => change)).to.eql(['unchanged', 'changed', 'added']);
        expect([reversible, ...findings.map(({ code }) => code)]).to.eql([false, 'Irreversible']);
      });
      const others = requests.filter((request) => !request.startsWith('get '));
      expect(others).to.have.members(['dry update customresourcedefinitions', 'dry create customresourcedefinitions']);
    });

    it('passes on what only the API server can refuse', async () => {
      await install(crdIn('invalid', [sized('v1')]));
      const spec = object({ size: { ...TEXT, default: 1 }, tier: TEXT });
      const { findings } = await check([crdIn('invalid', [sized('v1', spec)]), crdIn('unborn', [sized('v1', spec)])]);
      expect(findings.map(({ severity, code }) => `${severity} ${code}`)).to.eql([
        'warning DefaultChanged',
        'refused DryRunRefused',
        'refused DryRunRefused',
      ]);
      expect(findings[1]?.message).to.include('default');
    });

    it('holds when a dead webhook hides the objects, but not a rollback', async () => {
      await install(crdIn('dead', [sized('v1'), sized('v2')], DEAD_WEBHOOK), { precious: {} });
      const next = crdIn('dead', [sized('v1', object({})), sized('v2')], WEBHOOK);
      const verdicts = async (rollback: boolean) =>
        (await check([next], { dryRun: true, rollback })).findings.map(({ severity, code }) => `${severity} ${code}`);
      expect(await verdicts(false)).to.eql(['hold ObjectsUnreadable']);
      expect(await verdicts(true)).to.eql(['warning ObjectsUnreadable']);
    });
  });

  describe('census', () => {
    it('counts without a webhook, and never takes what it cannot list for empty', async () => {
      const converted = crdIn('converted', [sized('v2'), sized('v1')], DEAD_WEBHOOK);
      await Promise.all([install(converted, { a: {}, b: {} }), install(crdIn('plain', [sized('v1')]), { a: {} })]);
      await box.kube.objects(CRDS).create(crdIn('hidden', [{ ...sized('v1'), served: false }]));
      const names = ['converted', 'plain', 'hidden'].map((group) => `buckets.${group}.acme.io`);
      const absent = Array.from({ length: 30 }, (_, at) => `buckets.absent${at}.acme.io`);

      for (const more of [absent.slice(0, 1), absent]) {
        const [two, one, hidden, none] = (await countObjects(kube, [...names, ...more])).values();
        expect([two, one, none]).to.eql([2, 1, 0]);
        expect(hidden).to.have.property('unknown').that.includes('serves no version');
      }
      expect([...(await countObjects(kube, names.slice(0, 1), { atMost: 1 })).values()]).to.eql([1]);
    });

    it('refuses creates while it removes a CRD, and opens the CRD again if it is to stay', async () => {
      const crd = crdIn('closing', [sized('v1')]);
      const { live } = await install(crd, {});
      const { group, kind } = servedResource(crd);
      const late = { apiVersion: `${group}/v1`, kind, metadata: { name: 'late' } };
      const create = () =>
        box.kube
          .objects(servedResource(crd))
          .create(late)
          .then(() => 'created', String);
      let answer;
      const confirm = async () => ((answer = await create()), []);
      const removal = await removeEmptyCrds({ kube, namespace: box.namespace }, [live], { confirm });
      expect([removal, answer.includes('xfam is removing this unused kind')]).to.eql([
        { removed: [], failures: [] },
        true,
      ]);
      expect((await box.kube.objects(CRDS).get(crd.metadata.name))?.spec).to.eql(live.spec);
      await until('a create to pass', async () => (await create()) === 'created');
    });

    it('deletes a CRD only when it is empty and the very one that was meant', async () => {
      const crd = crdIn('doomed', [sized('v1')]);
      const { live } = await install(crd, { precious: {} });
      const deleteIfEmpty = (one) => deleteCrdsIfEmpty({ kube, namespace: box.namespace }, [one]);
      expect(await deleteIfEmpty(live)).to.equal(false);
      await box.kube.objects(servedResource(crd)).delete('precious');
      expect(await deleteIfEmpty({ ...live, metadata: { ...live.metadata, uid: 'another' } })).to.equal(false);
      expect(await deleteIfEmpty(live)).to.equal(true);
      await until('the CRD to go', async () => !(await box.kube.objects(CRDS).get(crd.metadata.name)));
    });
  });

  describe('storage migration', () => {
    async function migrateStorage(client, next, options?) {
      const migration = await prepareMigration(client, next, options);
      if (migration) await finishMigration(client, migration, options?.signal);
    }

    it('moves storage, resumes after an interruption, and leaves the objects as they were', async () => {
      const specs = { 'default/a': { size: 'S' }, 'kube-public/a': { tier: 'cold' } };
      const { stored } = await install(crdIn('moved', [sized('v2'), sized('v1')], { scope: 'Namespaced' }), specs);
      const next = crdIn('moved', [sized('v2')], { scope: 'Namespaced' });
      const { name } = next.metadata;
      const storedVersions = async () => (await box.kube.objects(CRDS).get(name))?.status?.storedVersions;

      const life = new AbortController();
      const interrupted = failureOf(migrateStorage(kube, next, { signal: life.signal, settleMs: 600_000 }));
      await until('storage to move', async () => (await storedVersions())?.length === 2);
      life.abort();
      expect(await interrupted).to.match(/abort/i);
      expect((await check([next])).findings[0]).to.include({ severity: 'refused', code: 'StoredVersionDropped' });

      await migrateStorage(kube, next, { settleMs: 1000 });
      expect(await storedVersions()).to.eql(['v2']);
      expect((await check([next])).findings.map(({ severity }) => severity)).to.eql(['warning']);

      // A straggler writes in the old version once more. That holds the upgrade again, and costs one more rewrite.
      const old = box.kube.objects({ ...servedResource(next), version: 'v1' });
      await old.patch('a', { metadata: { labels: { late: 'yes' } } }, { namespace: 'default' });
      expect((await check([next])).findings[0]).to.include({ severity: 'hold', code: 'StoredVersionDropped' });
      const requests = await requestsOf(() => migrateStorage(kube, next));
      expect(requests.filter((request) => request.startsWith('patch'))).to.eql(['patch buckets']);

      await box.kube.objects(CRDS).patch(name, { spec: { versions: next.spec.versions } });
      await until('v1 to go', async () => (await box.kube.discover('moved.acme.io/v1')).length === 0);
      const objects = box.kube.objects(servedResource(next));
      const essence = ({ metadata: { uid, generation }, spec }: Unstructured) => ({ uid, generation, spec });
      expect((await objects.list()).map(essence)).to.eql(stored.map(essence));
      // Flux and Argo CD apply on the server, which must cope with the record of who wrote what in the lost version.
      const edit = { apiVersion: 'moved.acme.io/v2', kind: 'Bucket', metadata: { name: 'a', namespace: 'default' } };
      const applied = await objects.apply({ ...edit, spec: { tier: 'hot' } }, { fieldManager: 'gitops' });
      expect(applied['spec']).to.eql({ size: 'S', tier: 'hot' });
    });

    it('refuses, before any write, when there is no shared version or objects would be pruned', async () => {
      const narrow = sized('v2', object({ size: TEXT }));
      await install(crdIn('lossy', [narrow, sized('v1')]), { precious: { tier: 'cold' } });
      const requests = await requestsOf(async () => {
        expect(await failureOf(migrateStorage(kube, crdIn('lossy', [sized('v3')])))).to.include('share no version');
        expect(await failureOf(migrateStorage(kube, crdIn('lossy', [narrow])))).to.match(/spec.tier .* precious/);
      });
      expect(requests.filter((request) => !/^(get|list) /.test(request))).to.eql([]);
    });
  });
});
