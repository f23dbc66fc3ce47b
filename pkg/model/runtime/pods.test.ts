import { expect } from 'chai';
import { revisionOf, settingsOf } from '../../../test/support/runtime.ts';
import { parseQuantity } from '../../util/quantity.ts';
import { describePodFailure, lastLogLine, quoteProviderText } from './pods.ts';
import { fitsOnceReplaced } from './quota.ts';
import { judgeStart, renderCheckPod, renderFuturePod } from './start-check.ts';

const hasSecret = (name) => name === 'there';
const at = (seconds) => new Date(Date.UTC(2020, 0, 1, 0, 0, seconds));
const podWith = (status, spec = {}) => ({
  metadata: { name: 'p', namespace: 'ns', creationTimestamp: at(0).toISOString() },
  spec,
  status,
});
const runtime = (state, lastState?) => ({ containerStatuses: [{ name: 'package-runtime', state, lastState }] });
const waiting = (reason, message?) => ({ waiting: { reason, message } });

describe('describePodFailure', () => {
  const mounting = (secretName, optional?) => ({ volumes: [{ secret: { secretName, optional } }] });
  const unschedulable = { type: 'PodScheduled', reason: 'Unschedulable', message: 'untolerated taint' };
  const killed = { terminated: { exitCode: 137, reason: 'OOMKilled', message: 'token=secret' } };
  for (const [pod, expected] of [
    [podWith(runtime({ running: {} })), undefined],
    [podWith(runtime(waiting('ContainerCreating'))), undefined],
    [podWith(runtime(waiting('ImagePullBackOff', 'not found'))), 'is in ImagePullBackOff: not found'],
    [
      podWith(runtime(waiting('CrashLoopBackOff', 'back-off 10s'), killed)),
      'is in CrashLoopBackOff: it exited with 137 (OOMKilled)',
    ],
    [podWith(runtime(killed)), 'exited with 137 (OOMKilled)'],
    [podWith({ conditions: [unschedulable] }), 'is unschedulable: untolerated taint'],
    [
      podWith({ initContainerStatuses: [{ name: 'init', state: waiting('ErrImagePull') }] }),
      'has the container init, which is in ErrImagePull',
    ],
    [podWith({ phase: 'Pending' }, mounting('absent')), 'cannot mount Secret absent, which does not exist'],
    [podWith({ phase: 'Pending' }, mounting('absent', true)), undefined],
    [podWith({ phase: 'Pending' }, mounting('there')), undefined],
  ]) {
    it(`says ${expected ?? 'nothing'} of ${JSON.stringify(pod.status).slice(0, 70)}`, () =>
      expect(describePodFailure(pod, hasSecret)).to.equal(expected));
  }
});

describe('quoteProviderText', () => {
  for (const [text, quoted] of [
    ["error: unknown long flag '--pol'", "error: unknown long flag '--pol'"],
    ['dial postgres://admin:hunter2@db/x\n failed', 'dial postgres://***@db/x failed'],
    ['GET /a?token=abc&b=1 with Bearer xyz', 'GET /a?token=***&b=1 with Bearer ***'],
    ['{"client_secret":"a b","level":"error"}', '{"client_secret":***,"level":"error"}'],
    ['cannot get secret: not found \u001b[2J', 'cannot get secret: not found \ufffd[2J'],
  ]) {
    it(`gives ${quoted}`, () => expect(quoteProviderText(text)).to.equal(quoted));
  }

  it("quotes a panic's message and not its stack", () => {
    expect(lastLogLine('starting\npanic: nil map\n\ngoroutine 1:\n\tmain.go:3\n')).to.equal('panic: nil map');
  });
});

describe('the start check', () => {
  const unschedulable = (message) => ({ conditions: [{ type: 'PodScheduled', reason: 'Unschedulable', message }] });
  const withSidecar = (state) => ({
    containerStatuses: [...runtime({ terminated: { exitCode: 0 } }).containerStatuses, { name: 'proxy', state }],
  });
  for (const [what, status, seconds, expected] of [
    ['waits for a new pod', {}, 1, { result: 'pending' }],
    ['fails a pod that stays pending', {}, 301, { result: 'failed' }],
    ['passes a program that exits with 0', runtime({ terminated: { exitCode: 0 } }), 1, { result: 'passed' }],
    ['waits for a program that ignores --help', runtime({ running: { startedAt: at(1) } }), 4, { msLeft: 7000 }],
    ['and then passes it', runtime({ running: { startedAt: at(1) } }), 11, { result: 'passed' }],
    ['fails an image that cannot be pulled', runtime(waiting('ErrImagePull')), 99, { result: 'failed' }],
    ['fails a crash', runtime({ terminated: { exitCode: 2 } }), 5, { replaceInMs: 40_000 }],
    ['tries again after an eviction', { phase: 'Failed', reason: 'Evicted' }, 50, { replaceInMs: 0 }],
    ['fails where no node would take the new pod', unschedulable('untolerated taint'), 30, { result: 'failed' }],
    ['waits for room beside the old pod', unschedulable('1 Too many pods'), 5, { result: 'pending' }],
    ['and is then skipped', unschedulable('existing pods anti-affinity rules'), 21, { result: 'skipped' }],
    ["waits for a sidecar's image", withSidecar(waiting('ContainerCreating')), 5, { result: 'pending' }],
    ["fails a sidecar's missing image", withSidecar(waiting('ImagePullBackOff')), 5, { result: 'failed' }],
    ['passes a sidecar that was created', withSidecar({ terminated: { exitCode: 128 } }), 5, { result: 'passed' }],
  ]) {
    it(what, () => expect(judgeStart(podWith(status), { now: at(seconds), hasSecret })).to.include(expected));
  }

  it('has a pod that cannot act, and that needs nothing which the running pod holds', () => {
    const container = (resources) => ({
      name: 'package-runtime',
      args: ['--debug'],
      ports: [{ hostPort: 1 }],
      resources,
    });
    const claim = (claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } });
    const apart = {
      requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: { matchLabels: { app: 's3' } } }],
    };
    const old = {
      containers: [container({ limits: { cpu: '1', memory: '1Gi' } })],
      volumes: [claim('held')],
      affinity: { podAntiAffinity: apart },
    };
    const future = {
      metadata: { name: 'p', labels: { 'pkg.crossplane.io/provider': 's3', team: 'a', app: 's3' } },
      spec: {
        containers: [container({ requests: { cpu: '500m', memory: '2Gi' } })],
        initContainers: [{ name: 'init', image: 'i', command: ['migrate-the-database'] }],
        volumes: [claim('held'), claim('new')],
        nodeSelector: { a: 'b' },
      },
    };
    const options = { settings: settingsOf(revisionOf('s3')), running: { spec: { template: { spec: old } } } };
    const { metadata, spec } = JSON.parse(JSON.stringify(renderCheckPod(future, options)));
    expect(metadata.labels).to.eql({ team: 'a', 'state.xfam.dev/start-check': 'true' });
    expect(spec).to.deep.include({
      automountServiceAccountToken: false,
      restartPolicy: 'Never',
      nodeSelector: { a: 'b' },
      volumes: [{ name: 'held', emptyDir: {} }, claim('new')],
    });
    const requests = { cpu: '0m', memory: String(2 ** 30) };
    expect(spec.containers[0]).to.eql({
      name: 'package-runtime',
      args: ['--debug', '--help'],
      resources: { limits: {}, requests },
    });
    expect(spec.containers[1]).to.deep.include({ image: 'i', command: ['/xfam-start-check'] });
    const full = renderCheckPod(future, { ...options, hasFullRequests: true });
    expect(full.spec.containers[0].resources.requests).to.eql({ cpu: '500m', memory: '2Gi' });
  });

  it('is skipped only for the digest that the override names', () => {
    const settings = settingsOf(
      revisionOf('s3', { metadata: { annotations: { 'state.xfam.dev/digest': 'sha256:b' } } }),
    );
    const podWithOverride = (annotations) => renderFuturePod({ metadata: { annotations } }, settings, {}, true);
    expect(podWithOverride({ 'xfam.dev/skip-start-check': 'sha256:b' })).to.equal(undefined);
    expect(podWithOverride({ 'xfam.dev/skip-start-check': 'sha256:a' })).to.have.property('kind', 'Pod');
    expect(podWithOverride({ 'xfam.dev/start-check': 'false' })).to.have.property('kind', 'Pod');
  });
});

describe('a quota', () => {
  it('reads quantities', () => {
    expect(['250m', '2', '1k', '1Ki', '1.5Gi', '1e3', 3].map(parseQuantity)).to.eql([
      0.25,
      2,
      1000,
      1024,
      1.5 * 2 ** 30,
      1000,
      3,
    ]);
  });

  const old = { containers: [{ resources: { limits: { memory: '1Gi' }, requests: { cpu: '100m' } } }] };
  for (const [figures, copies, fits] of [
    ['pods=1, used: pods=1, limited: pods=1', 1, true],
    ['pods=1, used: pods=1, limited: pods=1', 2, false],
    ['limits.memory=1500Mi, used: limits.memory=1Gi, limited: limits.memory=1500Mi', 1, true],
    ['limits.memory=2Gi, used: limits.memory=1Gi, limited: limits.memory=1500Mi', 1, false],
    ['cpu=200m,pods=1, used: cpu=200m,pods=2, limited: cpu=300m,pods=2', 1, true],
    ['count/serviceaccounts=1, used: count/serviceaccounts=3, limited: count/serviceaccounts=3', 1, false],
  ]) {
    it(`${fits ? 'has' : 'has no'} room for ${copies} of ${figures}`, () => {
      expect(
        fitsOnceReplaced(`pods "p" is forbidden: exceeded quota: q, requested: ${figures}`, copies, [old]),
      ).to.equal(fits);
    });
  }
});
