import { expect } from 'chai';
import { timestamp } from '../../../apis/conditions.ts';
import { ResourceTally } from './resource-health.ts';
import { isTrialRunning, judgeTrial, trialOutcome, trialSettings } from './trial.ts';

const at = (seconds) => new Date(Date.UTC(2020, 0, 1, 0, 0, seconds));
const time = (seconds) => timestamp(at(seconds));
const synced = { type: 'Synced', status: 'True' };
const failed = (message, reason = 'ReconcileError') => ({ type: 'Synced', status: 'False', reason, message });
const resource = (id, conditions, metadata = {}, atProvider = {}) => ({
  kind: 'Bucket',
  metadata: { name: `b-${id}`, uid: String(id).padStart(8, '0'), creationTimestamp: time(-100), ...metadata },
  spec: { forProvider: {} },
  status: { conditions, atProvider },
});
const range = (length, make) => Array.from({ length }, (_, index) => make(index));
function read(objects, seconds = 0, baseline?) {
  const tally = new ResourceTally({ now: at(seconds), baseline });
  for (const object of objects) tally.add('buckets.s3.acme.io', object);
  return tally.result();
}

describe('a tally of resources', () => {
  it('counts as regressed only what was Synced before', () => {
    const { baseline } = read([
      resource(1, [synced]),
      resource(2, [failed('old')]),
      resource(3, []),
      resource(4, [synced]),
    ]);
    const after = [
      resource(1, [failed('cannot parse')]),
      resource(2, [failed('old, reworded')]),
      resource(3, [failed('never worked')]),
      resource(4, [failed('', 'ReconcilePaused')]),
      resource(5, [failed('new')], { creationTimestamp: time(5) }),
    ];
    expect(read(after, 10, baseline)).to.include({ notSynced: 4, regressed: 1, commonestError: 'cannot parse' });
  });

  it('takes messages that differ in identifiers for one error', () => {
    const denied = range(3, (id) => resource(id, [failed(`b-${id}: denied, request 7f${id}`)]));
    const others = range(2, (id) => resource(10 + id, [failed('timeout')]));
    expect(read([...others, ...denied]).commonestError).to.equal('b-0: denied, request 7f0');
  });

  it('keeps a baseline small, and still discounts every earlier failure', () => {
    const objects = (broken) => range(5000, (id) => resource(id, [id < broken ? failed('x') : synced]));
    const { baseline } = read(objects(3000));
    expect(JSON.stringify(baseline).length).to.be.below(12_000);
    expect([3000, 3500].map((broken) => read(objects(broken), 9, baseline).regressed)).to.eql([0, 500]);
  });

  const creating = { type: 'Ready', status: 'False', reason: 'Creating' };
  const ongoing = { type: 'AsyncOperation', status: 'False', reason: 'Ongoing' };
  for (const [what, times, conditions, atProvider, inFlight] of [
    ['a pending create', { pending: -5 }, [], {}, 1],
    ['a second try after a failure', { failed: -9, pending: -5 }, [failed('quota')], {}, 1],
    ['a finished create', { pending: -5, succeeded: -5 }, [synced], {}, 0],
    [
      'a create that an earlier pod left',
      { pending: -5 },
      [failed('remove crossplane.io/external-create-pending')],
      {},
      0,
    ],
    ['a create of two hours ago', { pending: -7200 }, [], {}, 0],
    ["upjet's background create", { pending: -5, succeeded: -5 }, [synced, creating], {}, 1],
    ['a background create that failed', { pending: -5, succeeded: -5 }, [failed('no'), creating], {}, 0],
    [
      'a resource that is observed and not yet ready',
      { pending: -5, succeeded: -5 },
      [synced, creating],
      { id: 'a' },
      0,
    ],
    ['a running terraform apply', { pending: -5, succeeded: -5 }, [synced, creating, ongoing], { id: 'a' }, 1],
  ]) {
    it(`${inFlight ? 'waits' : 'does not wait'} for ${what}`, () => {
      const annotations = Object.fromEntries(
        Object.entries(times).map(([step, seconds]) => [`crossplane.io/external-create-${step}`, time(seconds)]),
      );
      expect(read([resource(1, conditions, { annotations }, atProvider)]).creating.count).to.equal(inFlight);
    });
  }
});

describe('judgeTrial', () => {
  const fleet = (broken, size) => range(size, (id) => resource(id, [id < broken ? failed('cannot parse') : synced]));
  const pod = (restartCount, state) => ({
    metadata: {},
    status: { containerStatuses: [{ name: 'package-runtime', restartCount, state }] },
  });
  const crashing = { isAvailable: false, pods: [pod(1, { waiting: { reason: 'CrashLoopBackOff' } })] };
  const restarted = (times, seconds) => ({ pods: [pod(times, { running: { startedAt: at(seconds) } })] });

  /** Judges each step in turn, through the stored form, and gives the outcomes. */
  function outcomes(size, steps, annotations = {}) {
    let stored = JSON.stringify({ baseline: read(fleet(0, size)).baseline });
    return Object.entries(steps).map(([seconds, { broken = 0, ...seen }]) => {
      const trial = JSON.parse(stored);
      const health = read(fleet(broken, size), Number(seconds), trial.baseline);
      const observed = { now: at(Number(seconds)), isAvailable: true, pods: [], health, ...seen };
      stored = JSON.stringify(judgeTrial(trial, trialSettings({ metadata: { annotations } }), observed).next);
      return trialOutcome({ metadata: { annotations: { 'state.xfam.dev/trial': stored } } });
    });
  }

  for (const [what, size, steps, expected, annotations] of [
    ['passes at once with no Synced resource', 0, { 1: {} }, 'good'],
    ['passes after half a minute', 100, { 29: {}, 30: {} }, 'undecided good'],
    ['tolerates a small share', 100, { 5: { broken: 5 }, 40: { broken: 5 } }, 'undecided good'],
    [
      'fails for lasting errors',
      100,
      { 5: { broken: 6 }, 34: { broken: 6 }, 35: { broken: 6 } },
      'undecided undecided bad',
    ],
    [
      'forgives errors that pass',
      1,
      { 5: { broken: 1 }, 20: {}, 25: { broken: 1 }, 40: {} },
      'undecided undecided undecided good',
    ],
    ['fails after it has passed', 1, { 30: {}, 99: { broken: 1 }, 130: { broken: 1 } }, 'good undecided bad'],
    ['fails for a crash loop', 0, { 1: {}, 3: crashing, 33: crashing }, 'good undecided bad'],
    ['fails for a slow crash loop', 0, { 1: {}, 360: restarted(3, 359), 390: restarted(3, 359) }, 'good undecided bad'],
    [
      'waits anew after one crash',
      1,
      { 3: crashing, 35: restarted(1, 10), 40: restarted(1, 10) },
      'undecided undecided good',
    ],
    [
      'fails at the deadline',
      0,
      { 599: { isAvailable: false }, 600: { isAvailable: false }, 700: {} },
      'undecided bad good',
    ],
    ['does not blame an eviction on the release', 0, { 1: {}, 601: { isAvailable: false } }, 'good good'],
    [
      'follows the annotations',
      2,
      { 5: { broken: 1 } },
      'good',
      { 'xfam.dev/trial-wait': '5s', 'xfam.dev/trial-tolerance': '50%' },
    ],
  ]) {
    it(what, () => expect(outcomes(size, steps, annotations).join(' ')).to.equal(expected));
  }

  it('ends ten minutes after the runtime passed', () => {
    expect([629, 630].map((seconds) => isTrialRunning({ passedAt: time(30) }, at(seconds)))).to.eql([true, false]);
  });

  it('warns of an invalid setting, and uses the default', () => {
    const settings = trialSettings({ metadata: { annotations: { 'xfam.dev/trial-tolerance': '0.1' } } });
    expect(settings.tolerance).to.equal(0.05);
    expect(settings.warnings[0]).to.contain('no percentage');
  });
});
