// The Runtimes port against a real API server, called as the package loop calls it.
import { X509Certificate } from 'node:crypto';
import { expect } from 'chai';
import { DEPLOYMENTS, PODS, SECRETS, SERVICE_ACCOUNTS, SERVICES } from '../../apis/builtin.ts';
import { PROVIDER_LABEL } from '../../apis/metadata.ts';
import { packageKeyOf } from '../../apis/package-kinds.ts';
import { Provider, PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../apis/runtime-config.ts';
import type { RuntimeInput } from '../../pkg/controller/ports.ts';
import { readResourceHealth } from '../../pkg/cluster/resource-health.ts';
import { startRuntimes } from '../../pkg/controller/runtime/index.ts';
import { AUTHORITY_SECRET, readPem } from '../../pkg/model/runtime/certificates.ts';
import { podSelector, renderDeployment } from '../../pkg/model/runtime/deployment.ts';
import { runtimeObstacle } from '../../pkg/model/runtime/ownership.ts';
import { podTemplate, revisionOf, runtimeConfig, settingsOf } from '../support/runtime.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';

describe('runtimes', () => {
  let box: TestSandbox;
  let runtimes;
  let here: { namespace: string };
  const woken: string[] = [];

  before(async () => {
    box = await startTestSandbox();
    here = { namespace: box.namespace };
    await box.installCrds();
    runtimes = await start(box.context());
  });

  /** The port, with each call given the state as the package's loop would have it. */
  async function start(context) {
    const port = await startRuntimes(context, undefined, (revision) =>
      readResourceHealth(context.kube, context.cluster.state.crdNamesOf(revision)),
    );
    const reads = context.cluster.track((key) => woken.push(key));
    const states = new Map();
    const stateFor = (key) => states.get(key) ?? states.set(key, reads.stateFor(key)).get(key);
    const bound =
      (name) =>
      (input, ...rest) =>
        port[name]({ ...input, state: stateFor(packageKeyOf(input.revision)) }, ...rest);
    const { state } = context.cluster;
    return {
      ...Object.fromEntries(['prepare', 'confirm', 'run', 'stop'].map((name) => [name, bound(name)])),
      state,
      obstacle: ({ revision, provider }) => runtimeObstacle(state, revision, provider),
    };
  }
  after(() => box.stop());

  const deployment = (name: string) => box.kube.objects(DEPLOYMENTS).get(name, here);
  const secret = (name: string) => box.kube.objects(SECRETS).get(name, here);
  const configure = (name: string, spec: object) => box.kube.objects(RUNTIME_CONFIGS).patch(name, { spec });

  async function addRevision(pkg: string, number: number) {
    const spec = { runtimeConfigRef: { name: pkg } };
    return box.kube.objects(PROVIDER_REVISIONS).create(revisionOf(pkg, { number, spec, metadata: { uid: undefined } }));
  }

  /** A Provider, its first revision, and a runtime config of the same name. */
  async function declare(name: string, spec?: DeploymentRuntimeConfig['spec']): Promise<RuntimeInput> {
    const object = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider', metadata: { name } };
    const provider = await box.kube
      .objects(PROVIDERS)
      .create(Provider.parse({ ...object, spec: { package: 'r.example.com/a/b:v1' } }));
    const subject = { provider, revision: await addRevision(name, 1) };
    await box.kube.objects(RUNTIME_CONFIGS).create(runtimeConfig(name, spec));
    await until('the runtime config', () => !runtimes.obstacle(subject)?.includes('does not exist'));
    return subject;
  }

  async function reconcile(subject: RuntimeInput, port = runtimes) {
    const target = await port.prepare(subject);
    if (target) await port.confirm(subject, target);
    return { target, ...(await port.run(subject)) };
  }

  const ready = (subject: RuntimeInput) => until('readiness', async () => (await reconcile(subject)).ready);

  it('makes an authority at its start, and one more for packages that ask at once when that is gone', async () => {
    expect(await secret(AUTHORITY_SECRET)).to.not.equal(undefined);
    await box.kube.objects(SECRETS).delete(AUTHORITY_SECRET, here);
    const subjects = await Promise.all(['a', 'b', 'c'].map((name) => declare(name)));
    const writes = await box.writesDuring(100, () => Promise.all(subjects.map((subject) => runtimes.prepare(subject))));
    expect(writes.filter((write) => write.endsWith(AUTHORITY_SECRET))).to.have.length(1);
    const authority = new X509Certificate(readPem(await secret(AUTHORITY_SECRET), 'tls.crt'));
    for (const name of ['a-tls-server', 'b-tls-client', 'c-tls-server']) {
      expect(new X509Certificate(readPem(await secret(name), 'tls.crt')).verify(authority.publicKey)).to.equal(true);
    }
  });

  it('writes each object once, and nothing after a restart, whatever the API server fills in or rewrites', async () => {
    const container = {
      name: 'package-runtime',
      resources: { limits: { cpu: '0.5' } },
      readinessProbe: { httpGet: { port: 1 } },
    };
    const [plain, rich] = [
      await declare('plain'),
      await declare('rich', podTemplate({ containers: [container], hostNetwork: false })),
    ];
    expect(await box.writesDuring(100, () => ready(plain))).to.have.members([
      'create services plain',
      'create secrets plain-tls-server',
      'create secrets plain-tls-client',
      'create serviceaccounts plain-1',
      'create deployments plain-1',
    ]);
    await ready(rich);
    const restarted = await start(box.context());
    expect(
      await box.writesDuring(100, () => Promise.all([reconcile(plain, restarted), reconcile(rich, restarted)])),
    ).to.eql([]);
  });

  it("wakes for an edit and repairs it, and removes a key that left the config but not another's", async () => {
    const subject = await declare('edited', { deploymentTemplate: { metadata: { labels: { team: 'x' } } } });
    await ready(subject);
    woken.length = 0;
    const edit = { metadata: { labels: { argo: 'y' } }, spec: { template: { spec: { nodeSelector: { a: 'b' } } } } };
    await box.kube.objects(DEPLOYMENTS).patch('edited-1', edit, here);
    await until('the package to be woken', () => woken.includes('Provider/edited'));
    await configure('edited', { deploymentTemplate: null });
    await until(
      'the label to go',
      async () => (await reconcile(subject)).ready && !(await deployment('edited-1'))?.metadata.labels?.['team'],
    );
    const repaired = await deployment('edited-1');
    expect(repaired?.metadata.labels).to.eql({ argo: 'y' });
    expect(repaired?.spec?.template.spec?.nodeSelector).to.equal(undefined);
  });

  it('keeps the old Deployment when a renamed one is invalid', async () => {
    const subject = await declare('invalid');
    await ready(subject);
    await configure('invalid', { deploymentTemplate: { metadata: { name: 'Not Valid' } } });
    await until('the refusal', async () => (await reconcile(subject)).message?.includes('Not Valid'));
    expect(await deployment('invalid-1')).not.to.equal(undefined);
  });

  it("does not take another package's Deployment", async () => {
    const named = { deploymentTemplate: { metadata: { name: 'coveted' } } };
    const [first, second] = [await declare('first', named), await declare('second', named)];
    await ready(first);
    expect(runtimes.obstacle(second)).to.contain('Deployment coveted belongs to Provider first');
    expect(await reconcile(second)).to.include({ ready: false });
    expect(await runtimes.stop(second)).to.equal(true);
    expect((await deployment('coveted'))?.metadata.ownerReferences?.[0]?.name).to.equal('first-1');
  });

  it("starts a revision only once its predecessor's Deployment and pods are gone", async () => {
    const old = await declare('serial', { deploymentTemplate: { metadata: { name: 'serial' } } });
    await ready(old);
    const spec = { containers: [{ name: 'c', image: 'none' }], serviceAccountName: 'serial-1' };
    const metadata = { name: 'serial-pod', labels: podSelector(old.revision) };
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata, spec };
    await box.kube.objects(PODS).create(pod, here);
    const next = { ...old, revision: await addRevision('serial', 2) };
    expect((await reconcile(next)).message).to.contain('earlier deployment serial');
    expect(await runtimes.stop(old)).to.equal(false);
    expect((await deployment('serial'))?.spec?.replicas).to.equal(0);
    // The pod holds the successor back even where something else has deleted its Deployment.
    await box.kube.objects(DEPLOYMENTS).delete('serial', here);
    await until('the pod to be named', async () => (await reconcile(next)).message?.includes('earlier pod serial-pod'));
    expect(await deployment('serial')).to.equal(undefined);

    woken.length = 0;
    await box.kube.objects(PODS).delete('serial-pod', here);
    await until('the package to be woken', () => woken.includes('Provider/serial'));
    await ready(next);
    expect(await runtimes.stop(old)).to.equal(true);
    const owners = (await secret('serial-tls-server'))?.metadata.ownerReferences;
    expect(owners?.map(({ name, controller }) => [name, controller])).to.eql([
      ['serial-2', true],
      ['serial', false],
    ]);
  });

  it("replaces a Deployment with Crossplane 1.20's selector", async () => {
    const subject = await declare('legacy');
    const rendered = JSON.stringify(renderDeployment(settingsOf(subject.revision), box.namespace));
    const legacy = JSON.parse(rendered.replaceAll(`"${PROVIDER_LABEL}":"legacy"`, `"${PROVIDER_LABEL}":"meta-name"`));
    await box.kube.objects(DEPLOYMENTS).create(legacy, here);
    await until('the watch', () => runtimes.state.deploymentsOf(subject.revision).length > 0);
    await ready(subject);
    expect((await deployment('legacy-1'))?.spec?.selector.matchLabels).to.eql(podSelector(subject.revision));
  });

  it('shares an account between runtime configs without a fight', async () => {
    const account = (key: string) => ({
      serviceAccountTemplate: { metadata: { name: 'shared', annotations: { [key]: 'x' } } },
    });
    const subjects = [await declare('left', account('left')), await declare('right', account('right'))];
    await Promise.all(subjects.map(ready));
    expect(await box.writesDuring(100, () => Promise.all(subjects.map((subject) => reconcile(subject))))).to.eql([]);
    const shared = await box.kube.objects(SERVICE_ACCOUNTS).get('shared', here);
    expect(shared?.metadata.annotations).to.include({ left: 'x', right: 'x' });
    expect(shared?.metadata.ownerReferences?.map(({ name }) => name)).to.have.members(['left-1', 'right-1']);
  });

  it('makes certificates alone for an External runtime', async () => {
    const subject = await declare('external');
    const external = await start(box.context({ environment: { externalRuntime: true } }));
    const { ready: isReady, target } = await reconcile(subject, external);
    expect(isReady).to.equal(true);
    expect(target).to.include({
      service: 'external',
      caBundle: (await secret('external-tls-server'))?.data?.['tls.crt'],
    });
    expect([await deployment('external-1'), await box.kube.objects(SERVICES).get('external', here)]).to.eql([
      undefined,
      undefined,
    ]);
  });

  it('renews certificates and their authority, and finishes a renewal that a crash interrupted', async () => {
    const subject = await declare('aging');
    await ready(subject);
    const old = readPem(await secret('aging-tls-server'), 'tls.crt');
    const nearExpiry = new Date(Date.parse(new X509Certificate(old).validTo) - 30 * 24 * 3_600_000);
    const startLater = () => start({ ...box.context(), now: () => nearExpiry });

    const staged = await (await startLater()).prepare(subject);
    const restarted = await startLater();
    await restarted.prepare(subject);
    await restarted.run(subject);
    expect(readPem(await secret('aging-tls-server'), 'tls.crt'), 'swapped before the CRDs had its bundle').to.equal(
      old,
    );
    expect((await reconcile(subject, restarted)).target).to.eql(staged);

    const renewed = await secret('aging-tls-server');
    expect(atob(staged?.caBundle ?? '')).to.equal(old + readPem(renewed, 'tls.crt'));
    for (const pem of [
      readPem(renewed, 'tls.crt'),
      readPem(renewed, 'ca.crt'),
      readPem(await secret('aging-tls-client'), 'tls.crt'),
    ]) {
      expect(new Date(new X509Certificate(pem).validTo).getUTCFullYear()).to.equal(nearExpiry.getUTCFullYear() + 10);
    }
    expect(await box.writesDuring(100, () => reconcile(subject, restarted))).to.eql([]);
  });
});
