// The solver against brute force, on small random registries.
import { expect } from 'chai';
import fc from 'fast-check';
import type { Dependency } from '../../../apis/package-meta.ts';
import { MemoryCatalog, repositoryOf } from '../../../test/support/catalog.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { identities } from './identity.ts';
import { meets, versionLabel } from './requirement.ts';
import type { Installation, Release, Resolution } from './resolution.ts';
import { resolveCluster } from './resolve.ts';

const NAMES = ['pa', 'pb', 'pc', 'pd', 'pe'];
const VERSIONS = ['v1.0.0', 'v1.1.0', 'v2.0.0', 'v3.0.0'];

/** `SOLVER_TEST_SCALE=20` makes a long run, for after a change to the search. */
const SCALE = Number(process.env['SOLVER_TEST_SCALE'] ?? 1);

const version = fc.constantFrom(...VERSIONS);
const constraint = fc.oneof(
  fc.tuple(fc.constantFrom('', '>=', '>=', '<=', '!=', '^'), version).map((parts) => parts.join('')),
  fc.tuple(version, version).map((parts) => parts.join(' || ')),
);
const needs = fc.dictionary(fc.constantFrom(...NAMES), constraint, { maxKeys: 2 });
const repository = fc.dictionary(version, needs, { minKeys: 2 });
const presence = fc.record({
  how: fc.constantFrom('absent', 'absent', 'absent', 'automatic', 'running', 'upgrading', 'new'),
  at: fc.nat(3),
  to: fc.nat(3),
});
const each = <T>(item: fc.Arbitrary<T>) => fc.array(item, { minLength: NAMES.length, maxLength: NAMES.length });
const worlds = fc.record({ repositories: each(repository), presences: each(presence), root: needs });
type World = typeof worlds extends fc.Arbitrary<infer T> ? T : never;

/** A release, or nothing, for each package. */
type State = readonly (Release | undefined)[];

function build({ repositories, presences, root }: World, bare = false) {
  const catalog = new MemoryCatalog();
  const releases = NAMES.map((name, index) =>
    Object.entries(repositories[index] ?? {}).map(([tag, wants]) => catalog.publish(name, tag, wants)),
  );
  catalog.publish('root', 'v1.0.0', root);
  const installations = NAMES.flatMap((name, index): Installation[] => {
    const { how = 'absent', at = 0, to = 0 } = (bare ? undefined : presences[index]) ?? {};
    const tags = Object.keys(repositories[index] ?? {});
    const [present, next] = [tags[at % tags.length] ?? '', tags[to % tags.length] ?? ''];
    if (how === 'absent') return [];
    if (how === 'automatic') return [catalog.automatic(name, present)];
    return [
      how === 'new' ? catalog.declare(name, next) : catalog.running(name, present, how === 'running' ? present : next),
    ];
  });
  return { catalog, releases, installations: [...installations, catalog.declare('root', 'v1.0.0')] };
}

const verdicts = new Map<string, boolean>();

function fits({ reference }: Release, { package: source, constraint: text }: Dependency): boolean {
  if (!reference.startsWith(source)) return false;
  const verdict = verdicts.get(reference + text) ?? meets(reference, text);
  verdicts.set(reference + text, verdict);
  return verdict;
}

function isValid(state: State): boolean {
  return state.every((it) => !it || it.dependencies.every((need) => state.some((other) => other && fits(other, need))));
}

/** Every combination of `options` that is valid. One is dropped as soon as two of its releases clash. */
function validStates(options: readonly State[]): State[] {
  const rejects = (one: Release | undefined, other: Release | undefined) =>
    one && other && one.dependencies.some((need) => other.reference.startsWith(need.package) && !fits(other, need));
  const extend = (states: State[], choices: State) =>
    states.flatMap((state) =>
      choices.filter((one) => !state.some((it) => rejects(it, one) || rejects(one, it))).map((one) => [...state, one]),
    );
  return options.reduce(extend, [[]]).filter(isValid);
}

function isGranted({ outcomes }: Resolution, { name }: Installation): boolean {
  return ['resolved', 'cycle'].includes(outcomes.get(`Provider/${name}`)?.state ?? '');
}

function stateAfter(installations: readonly Installation[], resolution: Resolution, catalog: MemoryCatalog): State {
  const changed = resolution.changes.map(({ reference }) => catalog.get(sourceOf(reference), versionLabel(reference)));
  const kept = installations.filter(({ name }) => !resolution.changes.some((change) => change.name === name));
  return [...changed, ...kept.map((it) => (isGranted(resolution, it) ? it.wanted : it.running))];
}

function resolve(installations: readonly Installation[], catalog: MemoryCatalog): Promise<Resolution> {
  return resolveCluster({ installations, identities: identities([], []), moveDependencies: true }, catalog);
}

describe('the solver, against brute force', function () {
  this.timeout(120_000 * SCALE);

  it('finds a solution exactly when one exists, and a valid one', async () => {
    const seen = { solvable: 0, unsolvable: 0 };
    await fc.assert(
      fc.asyncProperty(worlds, async (world) => {
        const { catalog, releases, installations } = build(world, true);
        const states = validStates([...releases.map((it) => [undefined, ...it]), [catalog.get('root', 'v1.0.0')]]);
        const resolution = await resolve(installations, catalog);
        const after = stateAfter(installations, resolution, catalog);

        expect(after.includes(catalog.get('root', 'v1.0.0'))).to.equal(states.length > 0);
        expect(isValid(after)).to.equal(true);
        expect(new Set(catalog.asked).size, 'no question twice').to.equal(catalog.asked.length);
        seen[states.length > 0 ? 'solvable' : 'unsolvable'] += 1;

        const [only, ...more] = Object.keys(world.root);
        if (only === undefined || more.length > 0 || states.length === 0) return;
        const possible = states.map((state) => state[NAMES.indexOf(only)]?.reference ?? '').sort();
        expect(
          after.map((release) => release?.reference),
          'the highest that can be',
        ).to.include(possible.at(-1));
      }),
      { seed: 5, numRuns: 500 * SCALE },
    );
    expect(Math.min(seen.solvable, seen.unsolvable)).to.be.above(50);
  });

  it('keeps a sound cluster sound, refuses only what cannot join the rest, and then has nothing more to do', async () => {
    let checked = 0;
    await fc.assert(
      fc.asyncProperty(worlds, async (world) => {
        const { catalog, releases, installations } = build(world);
        const optionsGiven = (granted: (it: Installation) => boolean) =>
          [...NAMES, 'root'].map((name, index): State => {
            const it = installations.find(({ reference }) => sourceOf(reference) === repositoryOf(name));
            if (!it || it.automatic) return [...(it ? [] : [undefined]), ...(releases[index] ?? [])];
            return granted(it) ? [it.wanted] : [it.wanted, it.running];
          });
        fc.pre(isValid(installations.map(({ running }) => running)));
        checked += 1;

        const resolution = await resolve(installations, catalog);
        const after = stateAfter(installations, resolution, catalog);
        expect(isValid(after)).to.equal(true);
        for (const refused of installations.filter((it) => !isGranted(resolution, it))) {
          expect(refused.wanted, 'only a change is blamed').not.to.equal(refused.running);
          expect(validStates(optionsGiven((it) => it === refused || isGranted(resolution, it)))).to.deep.equal([]);
        }
        for (const { name } of resolution.changes) expect(name).to.match(/^acme-/);

        const settled = after.flatMap((release) => {
          if (!release) return [];
          const [source, tag] = [sourceOf(release.reference), versionLabel(release.reference)];
          const before = installations.find(({ reference }) => sourceOf(reference) === source);
          return [before?.automatic === false ? { ...before, running: release } : catalog.automatic(source, tag)];
        });
        const waiting = installations.filter((it) => !it.running && !isGranted(resolution, it));
        expect((await resolve([...settled, ...waiting], catalog)).changes).to.deep.equal([]);
      }),
      { seed: 5, numRuns: 300 * SCALE },
    );
    expect(checked).to.equal(300 * SCALE);
  });

  it('gives every package an outcome in any cluster, whichever registries are down', async () => {
    await fc.assert(
      fc.asyncProperty(worlds, fc.subarray(NAMES), async (world, down) => {
        const { catalog, installations } = build(world);
        for (const name of down) catalog.unreachable.add(repositoryOf(name));
        const { outcomes } = await resolve(installations, catalog);
        for (const { name } of installations) {
          const outcome = outcomes.get(`Provider/${name}`);
          expect(outcome?.state).to.be.oneOf([
            'resolved',
            'cycle',
            'conflict',
            ...(down.length > 0 ? ['unavailable'] : []),
          ]);
          if (outcome?.state === 'conflict') expect(outcome.message).to.match(/ needs? .* Choose another version/);
        }
      }),
      { seed: 5, numRuns: 400 * SCALE },
    );
  });
});
