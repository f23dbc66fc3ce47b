// What happens around the replacement of a provider's pod. The tests write what a provider and a kubelet would write.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect } from 'chai';
import { DEPLOYMENTS, NODES, PODS, SERVICE_ACCOUNTS } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue, timestamp } from '../../apis/conditions.ts';
import { FAMILIES } from '../../apis/family.ts';
import {
  PROVIDER_LABEL,
  REVISION_LABEL,
  SKIP_START_CHECK,
  START_CHECK_LABEL,
  TRIAL_WAIT,
} from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { freePorts } from '../../pkg/command/sandbox/waiting.ts';
import { family } from '../plan/manifests.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { podTemplate, runtimeConfig } from '../support/runtime.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';
import { issue } from '../support/tls.ts';

const LIMIT_RANGES = { group: '', version: 'v1', kind: 'LimitRange', plural: 'limitranges', namespaced: true };

describe("replacing a provider's pod", () => {
  let [box, here, manager, metricsPort] = [];
  before(async () => {
    box = await startTestSandbox();
    here = { namespace: box.namespace };
    [metricsPort] = await freePorts(1);
    manager = await box.startManager({ args: [`--metrics-port=${metricsPort}`] });
  });
  after(() => box.stop());

  const annotate = (name, annotations) => box.kube.objects(PROVIDERS).patch(name, { metadata: { annotations } });
  const ready = (name, reason, words = '') =>
    until(
      `${name} to be ${reason}`,
      async () => {
        const condition = conditionOf(await box.kube.objects(PROVIDERS).get(name), 'Ready');
        expect(`${condition.reason}: ${condition.message}`).to.contain(reason).and.contain(words);
        return condition.message ?? true;
      },
      120_000,
    );
  const trialMetric = (name, state, value) =>
    until(`the metric of ${name}`, async () =>
      expect(await (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text()).to.contain(
        `xfam_trial_resources{name="${name}",state="${state}"} ${value}`,
      ),
    );
  const podSpec = async (name) =>
    (await box.kube.objects(DEPLOYMENTS).list(here)).find(
      ({ spec }) => spec.selector.matchLabels[PROVIDER_LABEL] === name,
    ).spec.template.spec;

  /** A Provider at v1.0.0 with a runtime config of its name and one Synced resource. v2.0.0 is published too. */
  async function working(name, versionsInV2 = ['v1']) {
    const [p, kind] = [packagesIn(box, name), `things.${name}.io`];
    await p.publish(name, 'v1.0.0', [kind]);
    const digest = await p.publish(name, 'v2.0.0', [crd(kind, { versions: versionsInV2 })]);
    await box.kube.objects(RUNTIME_CONFIGS).create(runtimeConfig(name));
    await p.install(name, 'v1.0.0', { runtimeConfigRef: { name } });
    const first = (await p.healthy(name)).metadata.name;
    await p.keep(kind);
    const things = box.kube.objects(resourceNamed(kind));
    const report = (status, message?) =>
      things.patch(
        'precious',
        { status: { conditions: [{ type: 'Synced', status, message }] } },
        { subresource: 'status' },
      );
    await report('True');
    const create = (step) =>
      things.patch('precious', {
        metadata: { annotations: { [`crossplane.io/external-create-${step}`]: timestamp(new Date()) } },
      });
    return { p, digest, first, report, create };
  }

  it('waits for a create in flight, and then runs the checked digest under the same account', async () => {
    const { p, digest, first, create } = await working('sound');
    await annotate('sound', { [TRIAL_WAIT]: '1s' });
    await create('pending');
    await p.change('sound', 'v2.0.0');
    await ready('sound', 'Installing', '1 create in flight (Thing precious)');
    expect((await podSpec('sound')).containers[0].image).to.contain(':v1.0.0@');

    await create('succeeded');
    await ready('sound', 'Available');
    const { containers, serviceAccountName } = await podSpec('sound');
    expect([containers[0].image, serviceAccountName]).to.eql([`${p.reference('sound', 'v2.0.0')}@${digest}`, first]);

    // Crossplane would rename the account, and so cut a user's binding.
    await box.kubectl([
      'create',
      'rolebinding',
      'ours',
      '-n',
      'default',
      '--clusterrole=view',
      `--serviceaccount=${box.namespace}:${first}`,
    ]);
    const { code, stderr } = await box.cli(['release', '--yes']);
    expect(code).to.equal(1);
    expect(stderr).to.contain('RoleBinding default/ours').and.contain(`name: ${first}`);

    // The name outlasts every revision.
    const second = await p.healthy('sound', 'v2.0.0');
    expect((await box.kube.objects(SERVICE_ACCOUNTS).get(first, here)).metadata.ownerReferences).to.have.length(2);
    for (const name of [first, second.metadata.name]) await box.kube.objects(PROVIDER_REVISIONS).delete(name);
    await until('a new revision', async () => (await p.healthy('sound')).metadata.uid !== second.metadata.uid);
    expect((await podSpec('sound')).serviceAccountName).to.equal(first);
  });

  it('goes back when resources stop being Synced, and halts where storage forbids that', async () => {
    async function failUpgrade(name, versions?) {
      const { p, report } = await working(name, versions);
      await p.change(name, 'v2.0.0');
      await ready(name, 'Verifying', '1 Synced resource');
      await trialMetric(name, 'synced_before', 1);
      await report('False', 'cannot parse the ID, with token=hunter2');
      expect(isConditionTrue(await box.kube.objects(PROVIDERS).get(name), 'Healthy')).to.equal(true);
    }
    await Promise.all([failUpgrade('broken'), failUpgrade('oneway', ['v1', 'v2'])]);

    expect(await ready('broken', 'RolledBack', 'cannot parse the ID')).to.not.contain('hunter2');
    await until('the old pod', async () => (await podSpec('broken')).containers[0].image.includes(':v1.0.0@'));
    expect((await box.cli(['outdated'])).stdout).to.contain('broken: v2.0.0 was tried in this cluster');
    await ready('oneway', 'UpgradeFailed', 'cannot be rolled back');
    await trialMetric('oneway', 'regressed', 1);
    expect((await podSpec('oneway')).containers[0].image).to.contain(':v2.0.0@');
  });

  describe('with a Node', () => {
    before(() => box.kube.objects(NODES).create({ metadata: { name: 'node' } }));

    const checkPod = (name, argument) =>
      until('the pod of the start check', async () =>
        (await box.kube.objects(PODS).list({ ...here, labelSelector: START_CHECK_LABEL })).find(
          ({ metadata, spec }) => metadata.name.startsWith(name) && spec.containers[0].args.includes(argument),
        ),
      );
    const exit = ({ metadata }, exitCode) => {
      const containerStatuses = [{ name: 'package-runtime', state: { terminated: { exitCode } } }];
      return box.kube
        .objects(PODS)
        .patch(metadata.name, { status: { containerStatuses } }, { ...here, subresource: 'status' });
    };
    const configure = (name, container) =>
      box.kube
        .objects(RUNTIME_CONFIGS)
        .patch(name, { spec: podTemplate({ containers: [{ name: 'package-runtime', ...container }] }) });

    it('keeps the running pod when a changed runtime config does not start', async () => {
      await working('typo');
      await configure('typo', { args: ['--pol=20s'] });
      await exit(await checkPod('typo', '--pol=20s'), 1);
      await ready('typo', 'UpgradeHeld', 'DeploymentRuntimeConfig typo');
      expect((await podSpec('typo')).containers[0].args).to.equal(undefined);
      expect((await box.kubectl(['get', 'provider.pkg', 'typo'])).stdout).to.match(/ UpgradeHeld +ActiveRuntime /);
      const { packages } = JSON.parse((await box.cli(['status', '-o', 'json'])).stdout);
      expect(packages.find(({ name }) => name === 'typo').next).to.contain('Correct DeploymentRuntimeConfig typo');

      await configure('typo', { args: ['--poll=20s'] });
      await exit(await checkPod('typo', '--poll=20s'), 0);
      await ready('typo', 'Available');
      expect((await podSpec('typo')).containers[0].args).to.eql(['--poll=20s']);
      await until('the pod to go', async () => (await box.kube.objects(PODS).list(here)).length === 0);
    });

    it("quotes a crashing pod's own error in one Event and one log line", async () => {
      const { first } = await working('crash');
      const log = 'starting\npanic: no region in token=hunter2\n\ngoroutine 1 [running]:\n';
      const kubelet = createServer(issue(box.dir, 'kubelet'), (_request, response) => response.end(log));
      await once(kubelet.listen(0, '127.0.0.1').unref(), 'listening');
      const status = {
        addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
        daemonEndpoints: { kubeletEndpoint: { Port: kubelet.address().port } },
      };
      await box.kube.objects(NODES).patch('node', { status }, { subresource: 'status' });
      const pods = box.kube.objects(PODS);
      const metadata = { name: 'crash-1', labels: { [REVISION_LABEL]: first } };
      await pods.create({ metadata, spec: { ...(await podSpec('crash')), nodeName: 'node' } }, here);
      const crash = (restartCount) => {
        const [state, lastState] = [{ waiting: { reason: 'CrashLoopBackOff' } }, { terminated: { exitCode: 2 } }];
        const containerStatuses = [{ name: 'package-runtime', restartCount, state, lastState }];
        return pods.patch('crash-1', { status: { containerStatuses } }, { ...here, subresource: 'status' });
      };
      const events = async () => {
        const selector = '--field-selector=reason=RuntimeCrashing,involvedObject.name=crash';
        return JSON.parse((await box.kubectl(['get', 'events', '-A', selector, '-o', 'json'])).stdout).items;
      };

      await crash(1);
      await until('the Event', async () => (await events()).length > 0);
      box.keepUnavailable((deployment) => deployment.metadata.name === first);
      await ready('crash', 'RuntimeUnavailable', 'panic: no region');
      await crash(2);
      await annotate('crash', { [TRIAL_WAIT]: 'soon' });
      await until('another reconcile', async () =>
        conditionOf(await box.kube.objects(PROVIDERS).get('crash'), 'Warnings'),
      );
      const [sent, logged] = [await events(), manager.log().match(/.*A provider is crashing.*/g)];
      expect([sent.length, sent[0].type, logged.length]).to.eql([1, 'Warning', 1]);
      for (const text of [sent[0].message, logged[0]])
        expect(text).to.contain('exited with 2').and.contain('panic: no region').and.not.contain('hunter2');
      await box.kubectl(['delete', 'pod', 'crash-1', '-n', box.namespace, '--force']);
      kubelet.close().closeAllConnections();
    });

    it('lets a family go back to the version that still runs, and to one whose revision is kept', async () => {
      const { p } = await working('revert');
      await annotate('revert', { [TRIAL_WAIT]: '1s' });
      await p.change('revert', 'v2.0.0');
      await exit(await checkPod('revert', '--help'), 1);
      await ready('revert', 'UpgradeHeld');
      const spec = { package: p.source('{service}'), version: 'v1.0.0', services: ['revert'] };
      await box.kube.objects(FAMILIES).create(family('revert', spec));
      await ready('revert', 'Available');

      for (const version of ['v2.0.0', 'v1.0.0']) {
        await box.kube.objects(FAMILIES).patch('revert', { spec: { version } });
        await until(`the family to run ${version}`, async () => {
          for (const pod of await box.kube.objects(PODS).list({ ...here, labelSelector: START_CHECK_LABEL }))
            await exit(pod, 0).catch(() => {});
          return (await podSpec('revert')).containers[0].image.includes(`:${version}@`);
        });
      }
    });

    it('asks for the full resources under a LimitRange, and is skipped for the digest that the override names', async () => {
      const { p, digest, first } = await working('limited');
      const resources = { requests: { memory: '64Mi' } };
      await configure('limited', { resources });
      await exit(await checkPod('limited', '--help'), 0);
      await until('the requests', async () => (await podSpec('limited')).containers[0].resources.requests);
      const limits = [{ type: 'Container', min: { memory: '32Mi' } }];
      await box.kube.objects(LIMIT_RANGES).create({ metadata: { name: 'least' }, spec: { limits } }, here);
      const tooSmall = {
        metadata: { name: 'small' },
        spec: {
          serviceAccountName: first,
          containers: [{ name: 'c', image: 'i', resources: { requests: { memory: '0' } } }],
        },
      };
      await until('the LimitRange', async () =>
        expect(
          await box.kube
            .objects(PODS)
            .create(tooSmall, { ...here, dryRun: true })
            .catch(String),
        ).to.contain('minimum memory'),
      );

      await p.change('limited', 'v2.0.0');
      const pod = await until('the check of v2', async () => {
        const found = await checkPod('limited', '--help');
        return found.spec.containers[0].image.endsWith(digest) && found;
      });
      expect(pod.spec.containers[0].resources).to.eql(resources);
      await exit(pod, 2);
      await ready('limited', 'UpgradeHeld', `${SKIP_START_CHECK}=${digest}`);
      await annotate('limited', { [SKIP_START_CHECK]: digest });
      await p.healthy('limited', 'v2.0.0');
    });
  });
});
