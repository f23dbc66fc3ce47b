import { expect } from 'chai';
import { ASLEEP, SLEEP_AFTER } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { OPTIONAL_KINDS } from './activation.ts';
import { decideSleep, kindsNeedingWebhooks, WEBHOOKS } from './sleep.ts';

describe('decideSleep', () => {
  const emptySince = (seconds) => ({ state: 'empty', since: new Date(seconds * 1000) });
  const asleep = { [ASLEEP]: 'earlier' };
  const cases = [
    ['sleeps once the time is up', {}, emptySince(40), { asleep: true }],
    ['waits for the rest of the time', {}, emptySince(70), { asleep: false, retryAfterMs: 30_000 }],
    ['does not fall asleep during an upgrade', {}, emptySince(0), { asleep: false }, 'Verifying'],
    ['stays asleep during an upgrade', asleep, emptySince(100), { asleep: true }, 'Installing'],
    ['stays awake while its kinds are being listed', {}, { state: 'unknown' }, { asleep: false }],
    ['stays asleep while its kinds are being listed', asleep, { state: 'unknown' }, { asleep: true }],
    ['wakes for an object', asleep, { state: 'occupied' }, { asleep: false }],
    ['wakes if its kinds cannot be watched', asleep, { state: 'unreadable' }, { asleep: false }],
    ['wakes if the time is no duration', { ...asleep, [SLEEP_AFTER]: 'soon' }, emptySince(0), { asleep: false }],
  ];
  for (const [title, annotations, occupancy, expected, reason = 'Available'] of cases) {
    it(title, () => {
      const pkg = providerOf('s3', {
        metadata: { generation: 1, annotations: { [SLEEP_AFTER]: '1m', ...annotations } },
        status: {
          conditions: [{ type: 'Ready', status: 'True', reason, observedGeneration: 1, lastTransitionTime: '' }],
        },
      });
      expect(decideSleep(pkg, occupancy, new Date(100_000))).to.eql(expected);
    });
  }
});

describe('kindsNeedingWebhooks', () => {
  const [ACTIVE, INACTIVE] = ['buckets.s3.io', 'objects.s3.io'];
  const rule = (group, resource) => [{ apiGroups: [group], resources: [resource] }];
  const cases = [
    ['an active converted kind', [ACTIVE, INACTIVE], [], [ACTIVE]],
    ['no inactive converted kind', [INACTIVE], [], []],
    ['an active kind whose status is admitted', [], rule('s3.io', 'buckets/status'), [ACTIVE]],
    ['no inactive admitted kind', [], rule('s3.io', 'objects'), []],
    ['the active kinds of an admitted group', [], rule('s3.io', '*'), [ACTIVE]],
    ['an admitted kind of Kubernetes', [], rule('', 'pods'), ['pods']],
    ['nothing certain before the admission rules are read', [], undefined, undefined],
  ];
  for (const [title, converted, rules, expected] of cases) {
    it(`finds ${title}`, () => {
      const kinds = { 's3.io': { buckets: 'Bucket', objects: 'Object' } };
      const annotations = {
        [WEBHOOKS]: JSON.stringify({ converted, admission: true }),
        [OPTIONAL_KINDS]: JSON.stringify({ kinds, alwaysRuns: true }),
      };
      const revision = revisionOf('s3', { metadata: { annotations } });
      const policy = { kind: 'ManagedResourceActivationPolicy', metadata: { name: 'p' }, spec: { activate: [ACTIVE] } };
      expect(kindsNeedingWebhooks(revision, stateWith({ revision, policy }, { manager: 'xfam' }), rules)).to.eql(
        expected,
      );
    });
  }
});
