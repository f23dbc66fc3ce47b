import { expect } from 'chai';
import fc from 'fast-check';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { Store } from './store.ts';

const object = (name: string, version: number, uid = name, labels?: Record<string, string>): KubeObject => ({
  apiVersion: 'v1',
  kind: 'Thing',
  metadata: { name, uid, resourceVersion: String(version), labels },
});
const versionIn = (store: Store<KubeObject>, name: string) => store.get(name)?.metadata.resourceVersion;

describe('Store', () => {
  it('orders versions as numbers, not as text', () => {
    const store = new Store();
    store.answered(object('a', 10));
    store.watched(object('a', 9));
    expect(versionIn(store, 'a')).to.equal('10');
  });

  it('does not bring a deleted object back for a late event or a late answer', () => {
    const store = new Store();
    store.watched(object('a', 1));
    store.answeredGone(object('a', 1));
    store.watched(object('a', 2));
    expect(store.list()).to.deep.equal([]);
    store.watchedRemoval(object('a', 3));
    store.answered(object('a', 2));
    expect(store.list()).to.deep.equal([]);
    store.watched(object('a', 4, 'successor'));
    expect(versionIn(store, 'a')).to.equal('4');
  });

  it('keeps what was written or deleted while a list was under way', () => {
    const store = new Store();
    for (const it of [object('deleted', 1), object('vanished', 2), object('unreadable', 3)]) store.watched(it);
    const replace = store.beginList();
    store.answered(object('created', 6));
    store.answeredGone(object('deleted', 1));
    replace([object('deleted', 1), object('found', 4)], '5', new Set(['unreadable']));
    expect(store.list().map(({ metadata }) => metadata.name)).to.have.members(['created', 'found', 'unreadable']);
  });

  it('follows a cluster that was restored to an earlier version', () => {
    const store = new Store();
    store.answered(object('a', 100));
    store.beginList()([object('a', 7)], '8');
    store.answered(object('a', 9));
    expect(versionIn(store, 'a')).to.equal('9');
  });

  it('takes other content under a version that it knows, and changes to what it could not read', () => {
    const store = new Store();
    for (const it of [object('a', 7, 'old'), object('unreadable', 100)]) store.watched(it);
    store.beginList()([object('a', 7, 'new')], '8', new Set(['unreadable']));
    store.watched(object('unreadable', 9));
    expect([store.get('a')?.metadata.uid, versionIn(store, 'unreadable')]).to.eql(['new', '9']);
  });

  it('keeps an index in step', () => {
    const store = new Store();
    store.watched(object('a', 1, 'a', { team: 'red' }));
    const byTeam = store.index(({ metadata }) => Object.values(metadata.labels ?? {}));
    expect(byTeam('red')).to.have.length(1);
    store.watched(object('a', 2, 'a', { team: 'blue' }));
    expect([byTeam('red').length, byTeam('blue').length]).to.deep.equal([0, 1]);
    store.watchedRemoval(object('a', 3));
    expect(byTeam('blue')).to.deep.equal([]);
  });

  it('never goes back, and ends equal to the cluster, however the watch lags', () => {
    const steps = fc.array(fc.constantFrom('write', 'delete', 'foreign write', 'foreign delete', 'event', 'list'));
    const property = fc.property(steps, (script) => {
      const store = new Store();
      let events: (() => void)[] = [];
      let live: KubeObject | undefined;
      let version = 0;
      let newest = 0;
      const buried = new Set<string | undefined>();
      store.subscribe((after, before) => {
        if (!after) return void buried.add(before?.metadata.uid);
        expect(Number(after.metadata.resourceVersion)).to.be.above(newest);
        expect(buried).to.not.include(after.metadata.uid);
        newest = Number(after.metadata.resourceVersion);
      });

      for (const step of script) {
        if (step === 'event') {
          events.shift()?.();
        } else if (step === 'list') {
          store.beginList()(live ? [live] : [], String(version));
          events = [];
        } else if (step.endsWith('write')) {
          const written = (live = object('a', ++version, live?.metadata.uid ?? `uid-${version}`));
          events.push(() => store.watched(written));
          if (step === 'write') store.answered(written);
          if (step === 'write') expect(store.get('a')).to.equal(written);
        } else if (live) {
          const [held, last] = [store.get('a'), object('a', ++version, live.metadata.uid)];
          live = undefined;
          events.push(() => store.watchedRemoval(last));
          if (step === 'delete' && held) store.answeredGone(held);
          if (step === 'delete') expect(store.get('a')).to.equal(undefined);
        }
      }
      for (const deliver of events) deliver();
      expect(store.get('a')).to.deep.equal(live);
    });
    fc.assert(property, { seed: 1, numRuns: 3000 });
  });
});
