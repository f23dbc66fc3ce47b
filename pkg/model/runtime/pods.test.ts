import { expect } from 'chai';
import { parseQuantity } from '../../util/quantity.ts';
import { ClusterState } from '../state/cluster-state.ts';
import { ObjectIndex } from '../state/object-index.ts';
import { describePodFailure } from './pods.ts';
import { fitsOnceReplaced } from './quota.ts';
import { judgeStart, startCheckPod } from './start-check.ts';

const state = new ClusterState(new ObjectIndex([{ kind: 'Secret', metadata: { name: 'there' } }]));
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
      expect(describePodFailure(pod, state)).to.equal(expected));
  }
});

describe('the start check', () => {
  for (const [what, status, seconds, reason, msLeft] of [
    ['waits for a new pod', {}, 1, 'Installing', undefined],
    ['passes one that has ended well', runtime({ terminated: { exitCode: 0 } }), 1, undefined, undefined],
    ['gives one that ignores --help some time', runtime({ running: { startedAt: at(1) } }), 4, 'Installing', 7000],
    ['and then passes it', runtime({ running: { startedAt: at(1) } }), 11, undefined, undefined],
    ['holds for an image that cannot be pulled', runtime(waiting('ErrImagePull')), 99, 'UpgradeHeld', undefined],
    ['holds for a crash', runtime({ terminated: { exitCode: 2 } }), 5, 'UpgradeHeld', 40_000],
    ['tries again after an eviction', { phase: 'Failed', reason: 'Evicted' }, 50, 'UpgradeHeld', 0],
  ]) {
    it(what, () => {
      const verdict = judgeStart(podWith(status), 'image', state, at(seconds));
      expect([verdict.problem?.reason, verdict.msLeft]).to.eql([reason, msLeft]);
    });
  }

  it('has a pod that cannot act, and that asks only for what the running pod does not free', () => {
    const container = (resources) => ({
      name: 'package-runtime',
      args: ['--debug'],
      ports: [{ hostPort: 1 }],
      resources,
    });
    const running = {
      spec: { template: { spec: { containers: [container({ limits: { cpu: '1', memory: '1Gi' } })] } } },
    };
    const containers = [container({ requests: { cpu: '500m', memory: '2Gi' } }), { name: 'sidecar' }];
    const labels = { 'pkg.crossplane.io/provider': 's3', team: 'a' };
    const { metadata, spec } = startCheckPod(
      { metadata: { name: 'p', labels }, spec: { containers, nodeSelector: { a: 'b' } } },
      running,
    );
    expect(metadata.labels).to.include({ team: 'a' }).and.not.have.property('pkg.crossplane.io/provider');
    expect(spec).to.deep.include({
      automountServiceAccountToken: false,
      restartPolicy: 'Never',
      nodeSelector: { a: 'b' },
    });
    expect(spec.containers).to.eql([
      { name: 'package-runtime', args: ['--debug', '--help'], resources: { requests: { cpu: '0', memory: '2Gi' } } },
    ]);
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
