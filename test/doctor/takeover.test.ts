// From Crossplane to xfam and back, in one cluster. Each test starts where the one before ended.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { MRDS } from '../../apis/activation-policy.ts';
import { CRDS, DEPLOYMENTS, SECRETS, VALIDATING_WEBHOOKS } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { ownersOf, referenceTo, type KubeObject } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { isAnchored } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import type { Process } from '../../pkg/command/sandbox/processes.ts';
import { generateAuthorityKey } from '../../pkg/model/runtime/certificates.ts';
import { serviceHosts } from '../../pkg/model/runtime/deployment.ts';
import { signAuthority, signCertificate } from '../../pkg/model/runtime/x509.ts';
import { accessIn } from '../support/access.ts';
import { writesOf } from '../support/audit.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { secretOf } from '../support/runtime.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import {
  COMPOSITIONS,
  CONTROLLER_CONFIGS,
  initCrossplane,
  installAsCrossplane,
  put,
  type Installation,
} from './crossplane.ts';

const CONFIG = 'provider-family-acme';
const [CONFIGS, BUCKETS, VPCS] = ['providerconfigs.acme.io', 'buckets.s3.acme.io', 'vpcs.ec2.acme.io'];
/** An earlier version of s3 held it. */
const DROPPED = 'olds.s3.acme.io';
const FAMILY = { inFamily: true, siblingKinds: [CONFIGS, BUCKETS, VPCS] };
const INSTALLED: Record<string, Installation> = {
  [CONFIG]: { ...FAMILY, kinds: [CONFIGS], shape: 'mrd' },
  s3: { ...FAMILY, kinds: [BUCKETS], shape: 'mrd' },
  ec2: { ...FAMILY, kinds: [VPCS], revisionName: 'whatever' },
  renamed: { kinds: ['things.renamed.io'], shape: '1.20', repository: 'provider-old' },
  tuned: { kinds: ['things.tuned.io'], shape: '1.20', spec: { controllerConfigRef: { name: 'tuning' } } },
  short: { kinds: ['things.short.io'], shape: '1.20', spec: { package: 'acme/short:v1.0.0' } },
};

describe('a takeover, and the way back', () => {
  let box: TestSandbox;
  let manager: Process;
  let here: { namespace: string };
  const revisions: Record<string, string> = {};
  const kept: (() => Promise<void>)[] = [];
  let inherited: Awaited<ReturnType<typeof settled>>;
  /** Stands between the manager and every registry but the sandbox's, and lets nothing through. */
  const outside: (string | undefined)[] = [];
  const proxy = createServer().on('connect', (request, socket) => {
    outside.push(request.url);
    socket.destroy();
  });

  const p = () => packagesIn(box);
  const provider = (name: string) => box.kube.objects(PROVIDERS).get(name);
  const deployment = (name: string) => box.kube.objects(DEPLOYMENTS).get(revisions[name] ?? '', here);
  const owners = (object: KubeObject | undefined) =>
    (object ? ownersOf(object) : []).map(({ kind, name, controller }) => `${kind} ${name}${controller ? '!' : ''}`);
  const crdOwners = async (name: string) => owners(await box.kube.metadata(CRDS).get(name));
  const reason = (name: string, wanted: string) =>
    until(`${name} to be ${wanted}`, async () =>
      expect(conditionOf(await provider(name), 'Ready')?.reason).to.equal(wanted),
    );

  function start() {
    const url = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    return box.startManager({ env: { HTTPS_PROXY: url, https_proxy: url, NO_PROXY: '', no_proxy: '' } });
  }

  /** What a takeover must not change. */
  async function settled() {
    const templates = await Promise.all([CONFIG, 's3', 'ec2', 'tuned', 'short'].map(deployment));
    const secrets = await Promise.all(
      ['crossplane-root-ca', 's3-tls-server'].map((name) => box.kube.objects(SECRETS).get(name, here)),
    );
    return {
      templates: templates.map((it) => [it?.metadata.uid, it?.spec?.template]),
      secrets: secrets.map((it) => it?.data),
      revisions: (await box.kube.objects(PROVIDER_REVISIONS).list()).map(({ metadata }) => metadata.uid),
      lock: (await box.kube.objects(LOCKS).get(LOCK_NAME))?.packages,
    };
  }

  async function issueCertificates() {
    const [key, now] = [await generateAuthorityKey(), new Date()];
    const [root, pem] = [signAuthority(key, now), key.export({ type: 'pkcs1', format: 'pem' }).toString()];
    const request = { usage: 'serverAuth', hosts: serviceHosts('s3', box.namespace), key } as const;
    const served = signCertificate({ certificate: root, key }, request, now);
    await put(box, SECRETS, {}, secretOf('crossplane-root-ca', { 'tls.crt': root, 'tls.key': pem }));
    await put(box, SECRETS, {}, secretOf('s3-tls-server', { 'tls.crt': served, 'tls.key': pem, 'ca.crt': root }));
  }

  before(async () => {
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    box = await startTestSandbox();
    here = { namespace: box.namespace };
    await initCrossplane(box);
    await issueCertificates();
    await put(box, COMPOSITIONS, { name: 'database' });
    await put(box, CONTROLLER_CONFIGS, { name: 'tuning' }, { spec: { args: ['--poll=5m'] } });
    for (const [name, options] of Object.entries(INSTALLED)) {
      const made = await installAsCrossplane(box, 'acme', name, options);
      revisions[name] = made.revision.metadata.name;
      if (name !== 's3') continue;
      const ownerReferences = [referenceTo(made.provider, false)];
      const mrd = await put(box, MRDS, { name: DROPPED, ownerReferences });
      await put(box, CRDS, { name: DROPPED, ownerReferences: [referenceTo(mrd)] }, { spec: crd(DROPPED).spec });
      await put(box, MRDS, { name: 'inactives.s3.acme.io', ownerReferences });
    }
    for (const kind of [CONFIGS, BUCKETS, VPCS, DROPPED, 'things.renamed.io']) kept.push(await p().keep(kind));
    for (const command of ['core', 'rbac']) {
      const labels = { app: command };
      const containers = [{ name: 'crossplane', image: 'none', args: [command, 'start'] }];
      const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } };
      await put(box, DEPLOYMENTS, { name: `xp-${command}` }, { spec });
    }
    await box.restartControllers();
    inherited = await settled();
  });
  after(async () => {
    proxy.close();
    await box.stop();
  });

  it('stands by while Crossplane wants replicas', async () => {
    manager = await start();
    await until('the families job', () => manager.log().includes('Running'));
    expect(manager.log()).to.contain('xp-core wants replicas').and.contain('xp-rbac wants replicas');
    const isOwn = (write) => write.endsWith('.xfam.dev') || write.endsWith(' xfam-labelled-providers');
    expect(writesOf(box.audited()).filter((write) => !isOwn(write))).to.eql([]);
  });

  it('adopts everything once Crossplane has stopped, and no permission lapses', async () => {
    const asks = [
      [revisions['s3'], 'update', BUCKETS],
      [revisions['s3'], 'get', CONFIGS],
      [revisions['ec2'], 'get', BUCKETS],
      [revisions['tuned'], 'update', 'things.tuned.io'],
      [revisions['short'], 'update', 'things.short.io'],
    ];
    const watching = new AbortController();
    const lapses = (async () => {
      const found = new Set<string>();
      for (; !watching.signal.aborted; await sleep(20)) {
        for (const [account = '', verb = '', kind = ''] of asks) {
          if (!(await accessIn(box)(account, verb, kind))) found.add(`${account} ${verb} ${kind}`);
        }
      }
      return [...found];
    })();
    try {
      for (const name of ['xp-core', 'xp-rbac'])
        await box.kube.objects(DEPLOYMENTS).patch(name, { spec: { replicas: 0 } }, here);
      for (const name of [CONFIG, 's3', 'ec2', 'renamed']) await reason(name, 'Available');
      await reason('tuned', 'RuntimeMisconfigured');
      await reason('short', 'PackageUnavailable');
      await until('the MRDs to go', async () => (await box.kube.metadata(MRDS).list()).length === 0);
    } finally {
      watching.abort();
    }
    expect(await lapses).to.eql([]);
    expect(await settled()).to.eql(inherited);
    for (const intact of kept) await intact();
  });

  it('gives the CRDs of MRDs new owners, and anchors every CRD', async () => {
    expect(await crdOwners(BUCKETS)).to.have.members([
      `ProviderRevision ${revisions['s3']}!`,
      'Provider s3',
      'Namespace kube-system',
    ]);
    expect(await crdOwners(DROPPED)).to.have.members(['Provider s3', 'Namespace kube-system']);
    expect(await crdOwners('things.short.io')).to.include('Namespace kube-system');
  });

  it("has doctor report the stopped Crossplane's admission webhook", async () => {
    await put(box, VALIDATING_WEBHOOKS, { name: 'crossplane-no-usages' }, {});
    const { findings } = JSON.parse((await box.cli(['doctor', '--offline', '-o', 'json'])).stdout);
    expect(findings.find(({ code }) => code === 'DeadAdmissionWebhook')).to.include({
      subject: 'crossplane-no-usages',
    });
    await box.kube.objects(VALIDATING_WEBHOOKS).delete('crossplane-no-usages');
  });

  it('warns of Compositions', () => {
    expect(manager.log()).to.contain('1 Composition, which xfam does not run');
  });

  it("replaces a Deployment that has 1.20's selector", async () => {
    expect((await deployment('renamed'))?.spec?.selector.matchLabels).to.include({
      'pkg.crossplane.io/provider': 'renamed',
    });
  });

  it('runs what only 1.20 understood once doctor has converted it, and never asks a default registry', async () => {
    expect(await p().complaints('tuned')).to.contain('ControllerConfig tuning');
    expect(await p().complaints('short')).to.contain('names no registry');
    const { stdout } = await box.cli(['doctor', '--fix', '--yes', '--offline', '-o', 'json']);
    expect(JSON.parse(stdout).repaired.map(({ code }) => code)).to.eql(['MissingRegistry', 'ControllerConfig']);
    for (const name of ['tuned', 'short']) expect((await p().healthy(name)).metadata.name).to.equal(revisions[name]);
    expect((await deployment('tuned'))?.spec?.template.spec?.containers[0]?.args).to.eql(['--poll=5m']);
    expect(outside).to.eql([]);
  });

  it("restarts without a write, although Crossplane's schemas drop some of the status", async () => {
    await manager.kill();
    const writes = await box.writesDuring(2000, async () => {
      const runs = manager.log().split('Running').length;
      manager = await start();
      await until('the restart', () => manager.log().split('Running').length > runs);
    });
    expect(writes).to.eql([]);
  });

  it('refuses to release while an upgrade is held or a deletion waits', async () => {
    await p().publish('ec2', 'v2.0.0', [crd(VPCS, { scope: 'Namespaced' })], { family: CONFIG });
    await p().change('ec2', 'v2.0.0');
    await box.kube.objects(PROVIDERS).delete('renamed');
    await reason('ec2', 'UpgradeHeld');
    await reason('renamed', 'DeletionWaiting');
    const { code, stderr } = await box.cli(['release', '--yes']);
    expect(code).to.equal(1);
    expect(stderr).to.contain('upgrade of Provider ec2 is held').and.contain('deletion of Provider renamed waits');

    await p().change('ec2', 'v1.0.0');
    kept.pop();
    await box.kube.objects(resourceNamed('things.renamed.io')).delete('precious');
    await until('the deletion', async () => !(await provider('renamed')));
    await reason('ec2', 'Available');
  });

  it('refuses to release while xfam runs, but says what it would do', async () => {
    const writes = await box.writesDuring(
      0,
      async () => {
        expect((await box.cli(['release', '--dry-run'])).stdout).to.match(/5\sProviders/);
        expect((await box.cli(['release', '--yes'])).stderr).to.contain('xfam is running');
      },
      'cli',
    );
    expect(writes).to.eql([]);
  });

  it("leaves none of xfam's marks, and the owners that Crossplane expects", async () => {
    await manager.kill('SIGTERM');
    const { code, stderr } = await box.cli(['release', '--yes']);
    expect(code, stderr).to.equal(0);
    const crds = (await box.kube.metadata(CRDS).list()).filter(({ metadata }) => !metadata.name.endsWith('.xfam.dev'));
    const [providers, released] = [
      await box.kube.objects(PROVIDERS).list(),
      await box.kube.objects(PROVIDER_REVISIONS).list(),
    ];
    const marked = [...crds, ...providers, ...released].filter((object) => {
      const { labels, annotations, finalizers } = object.metadata;
      return isAnchored(object) || JSON.stringify([labels, annotations, finalizers]).includes('xfam.dev');
    });
    expect(marked.map(({ metadata }) => metadata.name)).to.eql([]);
    expect(providers.map((one) => [isConditionTrue(one, 'Healthy'), conditionOf(one, 'Ready')])).to.eql(
      providers.map(() => [true, undefined]),
    );
    expect(await crdOwners(BUCKETS)).to.have.members([`ProviderRevision ${revisions['s3']}!`, 'Provider s3']);
    expect(await crdOwners(DROPPED)).to.eql(['Provider s3']);
    expect((await box.cli(['release'])).stdout).to.contain('Nothing bears');
  });

  it("hands deletion back to the garbage collector, which takes that Provider's CRDs and no others", async () => {
    // Crossplane would take its finalizer off the revision.
    await box.kube.objects(PROVIDER_REVISIONS).patch(revisions['short'] ?? '', { metadata: { finalizers: null } });
    await box.kube.objects(PROVIDERS).delete('short');
    await until('the CRD to go', async () => !(await box.kube.metadata(CRDS).get('things.short.io')));
    for (const intact of kept) await intact();
  });
});
