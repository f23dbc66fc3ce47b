// Runs a family's rollout with the real package loop, solver and rollout controller on the model cluster, and kills the
// manager after any write.
import { expect } from 'chai';
import { conditionOf } from '../../../apis/conditions.ts';
import { annotationOf, ROLLOUT, ROLLOUT_STEPS } from '../../../apis/metadata.ts';
import { FAMILY, referenceOf, SERVICES } from '../../../test/support/model-packages.ts';
import { ModelWorld } from '../../../test/support/model-world.ts';
import { findRollouts } from '../../model/rollout/members.ts';
import { describeRollout } from '../../model/rollout/progress.ts';

const MEMBERS = [FAMILY, ...SERVICES];
/** A family that is small enough to be played once for each write. */
const FEW = [FAMILY, 'bee', 'cat'];
const apply = (version, names = MEMBERS) => names.map((name) => ({ type: 'apply', name, version }));
/** The versions of the config provider, ant, bee, cat and dog, as in `22111`. */
const versions = (world) =>
  MEMBERS.flatMap((name) => (world.state.packageOf(`Provider/${name}`) ? world.running(name) : [])).join('');
const ready = ({ state }, name) => conditionOf(state.packageOf(`Provider/${name}`), 'Ready');
const progress = ({ state }) => describeRollout(findRollouts(FAMILY, state)[0], state);

/** Plays the events as one commit, and lets the manager do all that it can. */
async function commit(world, events) {
  for (const event of events) await world.play(event);
  await world.settle();
}

/** Every service but ant has a resource. */
async function familyInUse(names = MEMBERS) {
  const world = new ModelWorld();
  await commit(world, apply('1', names));
  await commit(
    world,
    SERVICES.slice(1).map((name) => ({ type: 'store', crd: `${name}s.x.io` })),
  );
  return world;
}

/** Commits the events, and returns the versions that run then and after each of the following minutes. */
async function history(world, events, minutes) {
  const seen = [];
  for (const step of [events, ...Array(minutes).fill([{ type: 'minute' }])]) {
    await commit(world, step);
    seen.push(versions(world));
  }
  return seen;
}

/** Runs `play` once for each write that it leads to, with the manager killed after that write. */
async function killedAnywhere(play) {
  for (let afterWrites = 0, killed = true; killed; afterWrites++) {
    const world = await familyInUse(FEW);
    world.killAfter(afterWrites);
    await play(world);
    killed = world.crashes > 0;
  }
}

describe("a family's rollout, on a model cluster", function () {
  this.timeout(240_000);

  it('moves the config provider, a canary and then the rest, killed after any one write', () =>
    killedAnywhere(async (world) => {
      expect(await history(world, apply('2', FEW), 2)).to.eql(['221', '222', '222']);
      expect(FEW.map((name) => ready(world, name).reason)).to.eql(FEW.map(() => 'Available'));
    }));

  it('lets a bad release reach one service, and takes the family back, killed after any one write', () =>
    killedAnywhere(async (world) => {
      expect(await history(world, apply('6', FEW), 1)).to.eql(['661', '111']);
      expect(FEW.map((name) => ready(world, name).reason)).to.eql(['RolledBack', 'RolledBack', 'RolloutHalted']);
      expect(progress(world).message).to.match(
        /stopped at bee: .*cannot parse the ID.* Every member runs its previous/,
      );
    }));

  it('reports its step, and leaves no state behind once the last trial has ended', async () => {
    const world = await familyInUse();
    await commit(world, apply('2'));
    expect(progress(world).status).to.eql({ version: 'v2.0.0', step: 2, kind: 'canary', members: ['bee'], waiting: 3 });
    expect(ready(world, 'cat').reason).to.equal('WaitingForRollout');
    await history(world, [], 2);
    expect(progress(world)).to.equal(undefined);
    await commit(world, [{ type: 'wait' }]);
    expect(world.state.revisions.filter((revision) => annotationOf(revision, ROLLOUT))).to.eql([]);
  });

  it('takes every member back when resources fail after the last step', async () => {
    const world = await familyInUse();
    await history(world, apply('2'), 2);
    expect((await history(world, [{ type: 'outage' }], 2)).at(-1)).to.equal('11111');
  });

  it('moves no member while one fails its start check, and goes on without it once it is set back', async () => {
    const world = await familyInUse();
    world.unstartable.add(referenceOf('dog', '2'));
    expect(await history(world, apply('2'), 1)).to.eql(['11111', '11111']);
    expect(ready(world, FAMILY).message).to.contain('Provider dog of the same family failed its start check');
    expect(await history(world, apply('1', ['dog']), 2)).to.eql(['11111', '21211', '22221']);
  });

  it('moves nothing when a failed release is reverted one Provider at a time', async () => {
    const world = await familyInUse();
    await history(world, apply('6'), 2);
    for (const name of ['bee', 'cat', FAMILY, 'ant', 'dog'])
      expect(await history(world, apply('1', [name]), 0)).to.eql(['11111']);
    expect(MEMBERS.map((name) => ready(world, name).reason)).to.eql(MEMBERS.map(() => 'Available'));
  });

  it('goes on to a later release, or tries again once the failed revision is deleted', async () => {
    const world = await familyInUse();
    await history(world, apply('6'), 2);
    const retry = [{ type: 'deleteRevision', name: 'bee', choice: 1, propagation: 'Background' }];
    expect(await history(world, retry, 2)).to.eql(['11111', '61611', '11111']);
    expect((await history(world, apply('2'), 2)).at(-1)).to.equal('22222');
  });

  it('leaves behind the members that the upgrade check holds', async () => {
    const world = await familyInUse();
    expect(await history(world, apply('3'), 0)).to.eql(['33111']);
  });

  it('moves all members at once when the steps are switched off', async () => {
    const world = await familyInUse();
    for (const pkg of world.state.packages)
      world.cluster.patch(pkg, { metadata: { annotations: { [ROLLOUT_STEPS]: 'false' } } });
    expect(await history(world, apply('2'), 0)).to.eql(['22222']);
  });
});
