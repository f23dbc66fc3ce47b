import { expect } from 'chai';
import type { Deployment } from '../../../apis/builtin.ts';
import type { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import { podTemplate, revisionOf, settingsOf } from '../../../test/support/runtime.ts';
import { sameJson } from '../../util/hash.ts';
import { judgeAvailability } from './availability.ts';
import { renderDeployment } from './deployment.ts';
import { nextDeployment, recordAcceptedSpec, wantedDeployment } from './drift.ts';

const revision = revisionOf('s3');
const wantedFor = (spec?: DeploymentRuntimeConfig['spec']) => ({
  revision,
  deployment: renderDeployment(settingsOf(revision, spec), 'ns'),
});

/** A copy of `deployment` with the field at a path set. */
function edited(deployment: Deployment, path: string, value: unknown): Deployment {
  const copy = JSON.parse(JSON.stringify(deployment));
  const keys = path.split(' ');
  keys.slice(0, -1).reduce((parent, key) => (parent[key] ??= {}), copy)[keys.at(-1) ?? ''] = value;
  return copy;
}

describe('wantedDeployment', () => {
  const digest = `sha256:${'a'.repeat(64)}`;
  const checked = revisionOf('s3', { metadata: { annotations: { 'state.xfam.dev/digest': digest } } });
  const imageAfter = (live, spec?) => {
    const wanted = wantedDeployment(live, settingsOf(checked, spec), 'ns', { stopped: false, suspended: false });
    return nextDeployment(live, wanted).spec.template.spec.containers[0].image;
  };
  const [tag, pinned] = ['r.example.com/acme/s3:v1', `r.example.com/acme/s3:v1@${digest}`];

  for (const [maker, live] of [
    ['Crossplane', wantedFor().deployment],
    ['xfam 0.1', nextDeployment(undefined, wantedFor())],
  ]) {
    it(`pins a Deployment of ${maker} only when its pod is replaced or started anyway`, () => {
      expect(imageAfter(live)).to.equal(tag);
      expect(imageAfter(live, podTemplate({ nodeSelector: { a: 'b' } }))).to.equal(pinned);
      expect(imageAfter(edited(live, 'spec replicas', 0))).to.equal(pinned);
    });
  }

  it('undoes an edit that takes the digest off', () => {
    const live = nextDeployment(undefined, wantedDeployment(undefined, settingsOf(checked), 'ns', {}));
    expect(imageAfter(edited(live, 'spec template spec containers 0 image', tag))).to.equal(pinned);
  });
});

describe('nextDeployment', () => {
  const wanted = wantedFor();
  const stored = nextDeployment(undefined, wanted);

  for (const [what, path, value, repaired] of [
    ['a default', 'spec template spec dnsPolicy', 'ClusterFirst', false],
    ["another controller's annotation", 'metadata annotations kopf', 'x', false],
    ['a rollout restart', 'spec template metadata annotations restartedAt', 'now', false],
    ['another value for a default', 'spec template spec dnsPolicy', 'None', true],
    ['an added field', 'spec template spec hostNetwork', true, true],
    ['an added container', 'spec template spec containers 1', { name: 'extra' }, true],
    ['a removed field', 'spec template spec securityContext', undefined, true],
    ['another image', 'spec template spec containers 0 image', 'other', true],
    ['a change of scale', 'spec replicas', 0, true],
    ["a change to one of xfam's annotations", 'spec template metadata annotations prometheus.io/port', '1', true],
    ['a lost owner', 'metadata ownerReferences', [], true],
  ] as const) {
    it(`${repaired ? 'repairs' : 'keeps'} ${what}`, () => {
      const live = edited(stored, path, value);
      expect(sameJson(nextDeployment(live, wanted), repaired ? stored : live)).to.equal(true);
    });
  }

  it('removes what a runtime config no longer sets', () => {
    const before = nextDeployment(
      undefined,
      wantedFor(podTemplate({ nodeSelector: { a: 'b' } }, { labels: { team: 'x' } })),
    );
    expect(sameJson(nextDeployment(before, wanted), stored)).to.equal(true);
  });

  it('accepts what admission made of its own write, and repairs an edit on top of that', () => {
    const mutated = recordAcceptedSpec(
      edited(stored, 'spec template spec priorityClassName', 'injected'),
      wanted.deployment,
    );
    expect(sameJson(nextDeployment(mutated, wanted), mutated)).to.equal(true);
    const tampered = edited(mutated, 'spec template spec hostPID', true);
    expect(nextDeployment(tampered, wanted).spec?.template.spec).not.to.have.property('hostPID');
  });

  it("leaves Crossplane's pod template as it is, lingering keys and unpinned image included, until the next change", () => {
    const crossplanes = edited(wanted.deployment, 'spec template spec nodeSelector', { removed: 'long ago' });
    const pinned = edited(wanted.deployment, 'spec template spec containers 0 image', 'pinned');
    const taking = { revision, deployment: pinned, inherited: wanted.deployment };
    const adopted = nextDeployment(nextDeployment(crossplanes, taking), taking);
    expect(sameJson(adopted.spec, crossplanes.spec)).to.equal(true);
    const changed = nextDeployment(adopted, wantedFor(podTemplate({ hostname: 'new' })));
    expect(changed.spec?.template.spec).to.include({ hostname: 'new' }).and.not.have.property('nodeSelector');
  });
});

describe('judgeAvailability', () => {
  const available = { type: 'Available', status: 'True' };
  const stuck = { type: 'Progressing', status: 'False', message: 'timed out' };
  const quota = { type: 'ReplicaFailure', status: 'True', message: 'exceeded quota' };

  for (const [what, status, ready, words] of [
    ['no status', undefined, false, 'kubectl -n ns describe deployment s3-1'],
    ['the status of an earlier spec', { observedGeneration: 1, conditions: [available] }, false, 'not available'],
    ['pods that cannot be made', { observedGeneration: 2, conditions: [quota] }, false, 'exceeded quota'],
    ['old pods beside a stuck rollout', { observedGeneration: 2, conditions: [available, stuck] }, false, 'timed out'],
  ] as const) {
    it(`reads ${what}`, () => {
      const availability = judgeAvailability(edited(wantedFor().deployment, 'status', status), 2);
      expect(availability.ready).to.equal(ready);
      expect(availability.message).to.contain(words);
    });
  }
});
