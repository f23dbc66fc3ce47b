import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { CONFIG_MAPS, CRDS, type ConfigMap } from '../../apis/builtin.ts';
import type { Resource, StringMap, Unstructured } from '../../apis/kubernetes.ts';
import { ApiError } from '../../pkg/client/kube/errors.ts';
import { crd, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until, type TestContext, type TestSandbox } from '../support/sandbox.ts';

describe('the Kubernetes client', () => {
  const namespace = 'crossplane-system';
  let box: TestSandbox;
  let context: TestContext;
  before(async () => (box = await startTestSandbox()));
  after(() => box.stop());
  beforeEach(() => (context = box.context()));
  afterEach(() => context.stop());

  const configMap = (name: string, labels?: StringMap): ConfigMap => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name, namespace, labels },
  });
  const failureOf = (promise: Promise<unknown>) => promise.then(() => undefined).catch((error: unknown) => error);

  it('lists in pages, whole or as metadata, and says what each item is', async () => {
    const maps = box.kube.objects(CONFIG_MAPS);
    for (const name of ['a', 'b', 'c']) await maps.create({ ...configMap(name, { test: 'pages' }), data: { name } });
    const options = { labelSelector: 'test=pages', pageSize: 2 };
    const sizes = [];
    for await (const page of maps.pages(options)) sizes.push(page.length);
    expect(sizes).to.deep.equal([2, 1]);
    expect((await maps.list(options))[2]).to.deep.include({ apiVersion: 'v1', kind: 'ConfigMap', data: { name: 'c' } });
    const [first] = await box.kube.metadata(CONFIG_MAPS).list(options);
    expect(first).to.include({ apiVersion: 'v1', kind: 'ConfigMap' }).and.not.have.property('data');
    expect(first?.metadata.managedFields?.[0]?.manager).to.equal('xfam');
  });

  it('reports conflicts, honours dry runs and preconditions, and never deletes a collection', async () => {
    const maps = box.kube.objects(CONFIG_MAPS);
    await maps.create(configMap('dry'), { dryRun: true });
    expect(await maps.get('dry', { namespace })).to.equal(undefined);
    const first = await maps.apply(configMap('contested'));
    await maps.patch('contested', { data: { a: 'b' } }, { namespace });
    expect(await failureOf(maps.update(first)))
      .to.be.instanceOf(ApiError)
      .and.include({ status: 409, reason: 'Conflict' });
    const preconditions = { uid: 'another' };
    expect(await failureOf(maps.delete('contested', { namespace, preconditions }))).to.include({ status: 409 });
    for (const name of ['', '..', 'a/b']) {
      expect(String(await failureOf(maps.delete(name, { namespace })))).to.contain('cannot be a name');
    }
    expect(await maps.get('contested', { namespace })).to.not.equal(undefined);
  });

  it('discovers kinds', async () => {
    expect(await box.kube.discover('v1')).to.deep.include(CONFIG_MAPS);
    expect(await box.kube.discover('absent.example.com/v1')).to.deep.equal([]);
    expect(await box.kube.discoverAll()).to.deep.include.members([CONFIG_MAPS, CRDS]);
  });

  it('shows a cache its own writes at once, and tells listeners of each change once', async () => {
    const cache = await context.caches.objects(CONFIG_MAPS, { namespace, labelSelector: 'test in (own, other)' });
    const heard: string[] = [];
    cache.subscribe((after, before) => heard.push(after ? `+${after.metadata.name}` : `-${before?.metadata.name}`));
    const held = configMap('held', { test: 'own' });
    await cache.create({ ...held, metadata: { ...held.metadata, finalizers: ['example.com/hold'] } });
    expect((await cache.delete('held'))?.metadata.deletionTimestamp).to.be.a('string');
    await cache.patch('held', { metadata: { finalizers: null } });
    expect(cache.get('held')).to.equal(undefined);

    await cache.create(configMap('leaving', { test: 'own' }));
    expect(cache.get('leaving')?.metadata).to.not.have.property('managedFields');
    await cache.patch('leaving', { metadata: { labels: { test: 'no' } } });
    expect(cache.list()).to.deep.equal([]);

    await box.kube.objects(CONFIG_MAPS).create(configMap('last', { test: 'other' }));
    await until('the watch to catch up', () => cache.get('last'));
    expect(heard).to.deep.equal(['+held', '+held', '-held', '+leaving', '-leaving', '+last']);
  });

  it('waits in silence for a kind that is not served, and skips an object that it cannot read', async () => {
    const name = 'widgets.late.example.com';
    const parse = (raw: unknown) => {
      if ('broken' in (raw as object)) throw new Error('it is broken');
      return raw as Unstructured;
    };
    const widgets: Resource = { ...resourceNamed(name), parse };
    const cache = await context.caches.objects(widgets);
    await sleep(1000);
    expect(box.audited().filter(({ resource }) => resource === 'widgets')).to.have.length(1);

    await box.kube.objects(CRDS).create(crd(name));
    const widget = (called: string) => ({
      apiVersion: 'late.example.com/v1',
      kind: 'Widget',
      metadata: { name: called },
    });
    await until('the kind', () => box.kube.metadata(widgets).create({ ...widget('bad'), broken: true }));
    await box.kube.objects(widgets).create(widget('good'));
    await until('the cache to fill', () => cache.get('good'));
    expect(cache.list()).to.have.length(1);
    expect(JSON.stringify(context.logged)).to.contain('Widget bad cannot be read (it is broken)');

    await box.kube.objects(CRDS).delete(name);
    await until('the cache to empty', () => cache.list().length === 0);
  });

  it('refuses writes once its signal has fired', async () => {
    const cache = await context.caches.objects(CONFIG_MAPS, { namespace });
    context.stop();
    expect(await failureOf(cache.create(configMap('late')))).to.be.instanceOf(Error);
    expect(await failureOf(context.kube.objects(CONFIG_MAPS).create(configMap('late')))).to.be.instanceOf(Error);
    expect(await box.kube.objects(CONFIG_MAPS).get('late', { namespace })).to.equal(undefined);
  });

  it('keeps its caches through a restart of the API server, and catches up', async () => {
    const maps = box.kube.objects(CONFIG_MAPS);
    await Promise.all(['stays', 'goes'].map((name) => maps.create(configMap(name, { test: 'restart' }))));
    const cache = await context.caches.metadata(CONFIG_MAPS, { namespace, labelSelector: 'test=restart' });
    const heard: unknown[] = [];
    cache.subscribe((after, before) => heard.push((after ?? before)?.metadata.name));
    await box.restartApiServer(async () => {
      expect(String(await failureOf(maps.list()))).to.contain(`Cannot reach the cluster at ${box.kube.server}`);
    });
    await maps.delete('goes', { namespace });
    await maps.create(configMap('comes', { test: 'restart' }));
    await until('the cache to catch up', () => cache.get('comes') && !cache.get('goes'));
    expect(heard).to.have.members(['goes', 'comes']);
  });

  it('follows etcd back to a backup, and forwards from there', async () => {
    const maps = box.kube.objects(CONFIG_MAPS);
    const labels = { test: 'restore' };
    const cache = await context.caches.objects(CONFIG_MAPS, { namespace, labelSelector: 'test=restore' });
    const contents = () =>
      cache
        .list()
        .map(({ metadata, data }) => `${metadata.name}=${data?.['n'] ?? ''}`)
        .sort()
        .join();
    for (const name of ['changed', 'deleted']) await cache.create(configMap(name, labels));
    const backup = join(box.dir, 'backup');
    const pid = box.servers().find(({ name }) => name === 'etcd')?.pid ?? expect.fail('etcd does not run');
    // A copy of a stopped process's folder is what a crash would leave, which etcd recovers from.
    process.kill(pid, 'SIGSTOP');
    cpSync(join(box.dir, 'etcd'), backup, { recursive: true });
    process.kill(pid, 'SIGCONT');

    await cache.delete('deleted');
    await cache.create(configMap('created', labels));
    for (let n = 1; n <= 100; n++) await maps.patch('changed', { data: { n: String(n) } }, { namespace });
    await until('the last change', () => contents() === 'changed=100,created=');

    await box.restartEtcd((data) => {
      rmSync(data, { recursive: true });
      renameSync(backup, data);
    });
    await until('the restored state', () => contents() === 'changed=,deleted=');
    await maps.patch('changed', { data: { n: 'again' } }, { namespace });
    await until('a change after the restore', () => contents() === 'changed=again,deleted=');
  });
});
