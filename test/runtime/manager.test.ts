// Runtimes as a user meets them: through the built manager and command line.
import { createPrivateKey, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect } from 'chai';
import { CLUSTER_ROLES, CRDS, DEPLOYMENTS, SECRETS, SERVICES } from '../../apis/builtin.ts';
import { conditionOf } from '../../apis/conditions.ts';
import { PROVIDER_LABEL, RUNTIME } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import type { Process } from '../../pkg/command/sandbox/processes.ts';
import { AUTHORITY_SECRET, readPem } from '../../pkg/model/runtime/certificates.ts';
import { WEBHOOK_PORT, serviceHosts } from '../../pkg/model/runtime/deployment.ts';
import { signCertificate } from '../../pkg/model/runtime/x509.ts';
import { accessIn } from '../support/access.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { runtimeConfig } from '../support/runtime.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';

const conversion = {
  strategy: 'Webhook',
  webhook: { conversionReviewVersions: ['v1'], clientConfig: { service: { path: '/convert' } } },
};

interface Review {
  readonly request: { readonly uid: string; readonly desiredAPIVersion: string; readonly objects: readonly object[] };
}

/** Marks what it converts. Every call is a new handshake, so every call puts the bundle to the test. */
function conversionServer(): Server {
  return createServer((incoming, outgoing) => {
    void json(incoming).then((body) => {
      const { request, ...review } = body as Review;
      const convertedObjects = request.objects.map((it) => ({
        ...it,
        apiVersion: request.desiredAPIVersion,
        converted: true,
      }));
      outgoing.writeHead(200, { 'content-type': 'application/json', connection: 'close' });
      outgoing.end(
        JSON.stringify({ ...review, response: { uid: request.uid, result: { status: 'Success' }, convertedObjects } }),
      );
    });
  });
}

describe('runtimes under the manager', () => {
  let box: TestSandbox;
  let manager: Process;
  let here: { namespace: string };

  before(async () => {
    box = await startTestSandbox();
    here = { namespace: box.namespace };
    manager = await box.startManager();
  });
  after(() => box.stop());

  const secret = (name: string) => box.kube.objects(SECRETS).get(name, here);
  const deploymentsOf = async (pkg: string) =>
    (await box.kube.objects(DEPLOYMENTS).list(here)).filter(
      ({ spec }) => spec?.selector.matchLabels?.[PROVIDER_LABEL] === pkg,
    );
  const replicasOf = async (pkg: string) => (await deploymentsOf(pkg)).map(({ spec }) => spec?.replicas);

  describe('a conversion webhook', () => {
    const KIND = 'buckets.hook.io';
    const server = conversionServer();
    // The port is the CRD's, so the server takes a loopback address of its own where the system has more than one.
    const address = process.platform === 'linux' ? `127.94.${randomInt(256)}.${randomInt(1, 255)}` : '127.0.0.1';
    const clientConfig = async () => (await box.kube.objects(CRDS).get(KIND))?.spec.conversion?.webhook?.clientConfig;
    const converts = () =>
      until(
        'conversion',
        async () => (await box.kube.objects(resourceNamed(KIND, 'v1beta1')).get('precious'))?.['converted'],
      );

    /** Does for the server what the kubelet and the cluster's network do for a pod. */
    async function connectServer(service: string) {
      const mounted = await secret('hook-tls-server');
      server.setSecureContext({ cert: readPem(mounted, 'tls.crt'), key: readPem(mounted, 'tls.key') });
      await box.kube.objects(SERVICES).patch(service, { spec: { type: 'ExternalName', externalName: address } }, here);
    }

    before(async () => {
      const p = packagesIn(box, 'hook');
      await box.kube.objects(RUNTIME_CONFIGS).create(runtimeConfig('hook'));
      await p.publish('hook', 'v1.0.0', [crd(KIND, { versions: ['v1beta1', 'v1'], conversion })]);
      await p.install('hook', 'v1.0.0', { runtimeConfigRef: { name: 'hook' } });
      await p.healthy('hook');
      await once(server.listen(WEBHOOK_PORT.containerPort, address), 'listening');
      await connectServer('hook');
      await p.keep(KIND);
    });
    after(() => void server.close());

    it('is trusted by the API server with the issued certificate', async () => {
      expect(await converts()).to.equal(true);
      expect((await clientConfig())?.caBundle).to.equal((await secret('hook-tls-server'))?.data?.['tls.crt']);
    });

    it('is trusted with the old and the new certificate when one is renewed', async () => {
      const [root, before] = [await secret(AUTHORITY_SECRET), await secret('hook-tls-server')];
      const authority = { certificate: readPem(root, 'tls.crt'), key: createPrivateKey(readPem(root, 'tls.key')) };
      const request = {
        usage: 'serverAuth',
        hosts: serviceHosts('hook', box.namespace),
        key: createPrivateKey(readPem(before, 'tls.key')),
      } as const;
      const expiring = signCertificate(authority, request, new Date(Date.now() - 3640 * 24 * 3_600_000));
      server.setSecureContext({ cert: expiring, key: readPem(before, 'tls.key') });
      const writes = await box.writesDuring(200, async () => {
        await box.kube.objects(SECRETS).patch('hook-tls-server', { data: { 'tls.crt': btoa(expiring) } }, here);
        await until('the swap', async () => readPem(await secret('hook-tls-server'), 'previous.crt') === expiring);
      });
      const order = writes
        .filter((write) => /hook-tls-server|customresourcedefinitions/.test(write))
        .map((write) => write.split(' ')[1]);
      expect([order[0], order[1], order.at(-1)]).to.eql(['secrets', 'customresourcedefinitions', 'secrets']);
      expect(atob((await clientConfig())?.caBundle ?? '')).to.equal(
        expiring + readPem(await secret('hook-tls-server'), 'tls.crt'),
      );
      expect(await converts(), 'with the old certificate').to.equal(true);
      await connectServer('hook');
      expect(await converts(), 'with the new certificate').to.equal(true);
    });

    it('follows a renamed Service, and no twin is left of that or of the Deployment', async () => {
      const spec = {
        serviceTemplate: { metadata: { name: 'moved' } },
        deploymentTemplate: { metadata: { name: 'moved' } },
      };
      await box.kube.objects(RUNTIME_CONFIGS).patch('hook', { spec });
      await until('the new Deployment', async () =>
        expect((await deploymentsOf('hook')).map(({ metadata }) => metadata.name)).to.eql(['moved']),
      );
      expect(await box.kube.objects(SERVICES).get('hook', here)).to.equal(undefined);
      expect((await clientConfig())?.service?.name).to.equal('moved');
      await connectServer('moved');
      expect(await converts()).to.equal(true);
    });

    it('is named by xfam stop, which changes nothing unless it is confirmed', async () => {
      const { code, stdout } = await box.cli(['stop', 'hook']);
      expect(code).to.equal(1);
      expect(stdout).to.contain('lose conversion').and.contain(KIND);
      expect(await replicasOf('hook')).to.eql([1]);
    });
  });

  it('gives a package with nothing to run no Deployment, Service or certificate', async () => {
    const p = packagesIn(box, 'meta');
    await p.publish('meta', 'v1.0.0', [], { annotations: { [RUNTIME]: 'none' } });
    await p.install('meta', 'v1.0.0');
    await p.healthy('meta');
    expect(await deploymentsOf('meta')).to.eql([]);
    expect([await box.kube.objects(SERVICES).get('meta', here), await secret('meta-tls-server')]).to.eql([
      undefined,
      undefined,
    ]);
  });

  describe('a family', () => {
    const family = () => packagesIn(box, 'halt');

    before(async () => {
      await family().publishFamily('v1.0.0', 's3');
      await family().install('s3', 'v1.0.0');
      await family().healthy('s3');
    });

    it('is granted to a member before its Deployment is made', () => {
      const writes = box
        .audited()
        .filter(({ verb, name }) => verb === 'create' && /(^|:)s3-[0-9a-f]{12}(:system)?$/.test(name));
      const order = writes.map(({ resource }) => resource);
      expect(order.indexOf('clusterrolebindings')).to.be.within(0, order.indexOf('deployments'));
    });

    it('is stopped with the manager down, and stays so through a restart, a scale-up and an upgrade', async () => {
      const p = family();
      await manager.kill();
      expect(await box.cli(['stop', '--family', p.family, '--reason', 'incident', '--yes'])).to.include({ code: 0 });
      expect([await replicasOf('s3'), await replicasOf(`halt-${p.family}`), await replicasOf('hook')]).to.eql([
        [0],
        [0],
        [1],
      ]);

      manager = await box.startManager();
      await until('the reason', async () => (await p.complaints('s3')).includes('incident'));
      const old = (await deploymentsOf('s3'))[0]?.metadata.name ?? '';
      await box.kube.objects(DEPLOYMENTS).patch(old, { spec: { replicas: 3 } }, here);
      await until('the scale-up to be undone', async () => expect(await replicasOf('s3')).to.eql([0]));

      await p.publish('s3', 'v1.1.0', ['things.s3.halt.io'], { family: p.family });
      const { metadata, ...provider } = await p.change('s3', 'v1.1.0');
      await until('a GitOps replace', async () => {
        const resourceVersion = (await box.kube.objects(PROVIDERS).get('s3'))?.metadata.resourceVersion;
        return box.kube.objects(PROVIDERS).update({ ...provider, metadata: { name: metadata.name, resourceVersion } });
      });
      const next = await until('the new Deployment', async () =>
        (await deploymentsOf('s3')).find((it) => it.metadata.name !== old),
      );
      expect([next.metadata.generation, next.spec?.replicas]).to.eql([1, 0]);
    });

    it('is resumed as a whole, and not by naming one member', async () => {
      const refused = await box.cli(['resume', 's3', '--yes']);
      expect(refused.code).to.equal(1);
      expect(refused.stderr).to.contain(`xfam resume --family ${family().family}`);
      expect(await box.cli(['resume', '--family', family().family, '--yes'])).to.include({ code: 0 });
      await family().healthy('s3', 'v1.1.0');
      expect(await replicasOf('s3')).to.eql([1]);
    });

    it('is not stopped by a mistyped name', async () => {
      const { code, stderr } = await box.cli(['stop', 's4', '--yes']);
      expect(code).to.equal(1);
      expect(stderr).to.contain('no Provider named s4').and.contain('s3');
    });

    it('tells a provider from another organisation why it is left out', async () => {
      const p = packagesIn(box, 'stranger');
      await p.publish('stranger', 'v1.0.0', ['things.stranger.io'], { family: family().family });
      await p.install('stranger', 'v1.0.0');
      await p.healthy('stranger');
      const condition = await until('the condition', async () =>
        conditionOf(await box.kube.objects(PROVIDERS).get('stranger'), 'FamilyMember'),
      );
      expect(condition.status).to.equal('False');
      expect(condition.message).to.contain(`${box.registry}/halt`);
    });
  });

  it('goes on with a cutover after a restart of the API server, and says when Kubernetes has not', async () => {
    const p = packagesIn(box, 'late');
    for (const tag of ['v1.0.0', 'v2.0.0']) await p.publish('late', tag, ['things.late.io']);
    await p.install('late', 'v1.0.0');
    const { name } = (await p.healthy('late')).metadata;
    const annotations = { 'deployment.kubernetes.io/revision': '1' };
    await box.kube.objects(DEPLOYMENTS).patch(name, { metadata: { annotations } }, here);
    let resume;
    const resumed = new Promise((resolve) => (resume = resolve));
    box.runPodsWith(async (deployment) => {
      if (deployment === name) await resumed;
    });

    await p.change('late', 'v2.0.0');
    await until('the scale-down', async () => (await deploymentsOf('late'))[0].spec.replicas === 0);
    await box.restartApiServer();
    await until('the cause', async () =>
      conditionOf(await box.kube.objects(PROVIDERS).get('late'), 'Ready').message.includes(
        `kube-controller-manager has not acted on the deployment ${name}`,
      ),
    );
    expect(await deploymentsOf('late')).to.have.length(1);
    resume();
    await p.healthy('late', 'v2.0.0');
  });

  describe('with an External runtime and no RBAC manager', () => {
    it('a package becomes healthy, and xfam rbac gives its roles', async () => {
      await manager.kill();
      manager = await box.startManager({ args: ['--only', 'packages', '--package-runtime', 'External'] });
      const p = packagesIn(box, 'bare');
      await p.publish('bare', 'v1.0.0', ['things.bare.io']);
      await p.install('bare', 'v1.0.0');
      const { name } = (await p.healthy('bare')).metadata;
      expect(await deploymentsOf('bare')).to.eql([]);
      expect(await box.kube.objects(CLUSTER_ROLES).get(`crossplane:provider:${name}:system`)).to.equal(undefined);

      const { stdout } = await box.cli(['rbac']);
      expect(await box.kubectl(['apply', '-f', '-'], { stdin: stdout })).to.include({ code: 0 });
      await until('the grant', () => accessIn(box)(name, 'update', 'things.bare.io'));
    });
  });
});
