// What `plan` predicts is what `apply` and the controllers then do, over random registries and histories.
import { expect } from 'chai';
import { REMOVE_INACTIVE } from '../../apis/activation-policy.ts';
import { conditionOf } from '../../apis/conditions.ts';
import { FAMILIES } from '../../apis/family.ts';
import { COMMITTED_UID, PAUSED } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import type { Kube } from '../../pkg/client/kube/api.ts';
import { kubeOver } from '../../pkg/client/kube/client.ts';
import { findConnection } from '../../pkg/client/kube/connection.ts';
import { openTransport } from '../../pkg/client/kube/transport.ts';
import { settingsOf } from '../../pkg/cluster/source-settings.ts';
import { createSource } from '../../pkg/cluster/source.ts';
import { apply } from '../../pkg/command/plan/apply.ts';
import { readPlanTarget } from '../../pkg/command/plan/context.ts';
import { noticesWithSeverity, type Plan } from '../../pkg/command/plan/model.ts';
import { makePlan } from '../../pkg/command/plan/plan.ts';
import { renderText } from '../../pkg/command/plan/render/text.ts';
import { parseGates } from '../../pkg/controller/gates.ts';
import { parseDocuments } from '../../pkg/format/manifests/document.ts';
import { parseFiles } from '../../pkg/format/manifests/files.ts';
import { messageOf } from '../../pkg/util/errors.ts';
import { crd, packagesIn, type Packages } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { family, provider, runtimeConfig, schemaWith, stream } from './manifests.ts';
import { actual, observe, predicted } from './observe.ts';
import fc from 'fast-check';

/** For a longer search, set these in the environment. */
const SEED = Number(process.env['XFAM_TEST_SEED'] ?? 9);
const HISTORIES = Number(process.env['XFAM_TEST_RUNS'] ?? 4);

const VERSIONS = ['v1.0.0', 'v2.0.0', 'v3.0.0'];
const version = fc.constantFrom(...VERSIONS);
const three = <T>(item: fc.Arbitrary<T>) => fc.array(item, { minLength: 3, maxLength: 3 });

/** One version of a service: the fields of its main kind, whether it has a second, and how it needs the config provider. */
const release = fc.record({
  fields: fc.constantFrom(['size'], ['size', 'zone'], ['zone']),
  extra: fc.boolean(),
  needs: fc.constantFrom('>=', '>=', '=', '<='),
});

const step = fc.record({
  services: three(fc.option(version, { nil: undefined, freq: 3 })),
  config: fc.option(version, { nil: undefined, freq: 2 }),
  runtime: fc.option(fc.record({ replicas: fc.constantFrom(1, 2), memory: fc.constantFrom('64Mi', '128Mi') }), {
    nil: undefined,
    freq: 3,
  }),
  /** The service that gets a stored object beforehand. */
  stored: fc.nat(4),
});

const history = fc.record({
  releases: three(three(release)),
  asFamily: fc.constantFrom(false, false, true),
  steps: three(step),
});
type History = typeof history extends fc.Arbitrary<infer T> ? T : never;

async function publish(p: Packages, org: string, { releases }: History): Promise<void> {
  const services = releases.flatMap((versions, service) =>
    versions.map(({ fields, extra, needs }, index) => {
      const [tag, group] = [VERSIONS[index] ?? '', `s${service}.${org}.io`];
      const crds = [crd(`things.${group}`, { schema: schemaWith(...fields) }), ...(extra ? [`extras.${group}`] : [])];
      return p.publish(`s${service}`, tag, crds, { family: p.family, needs: { [p.family]: needs + tag } });
    }),
  );
  await Promise.all([...services, ...VERSIONS.map((tag) => p.publishFamily(tag))]);
}

function filesOf(
  p: Packages,
  org: string,
  asFamily: boolean,
  { services, config, runtime }: History['steps'][number],
): object[] {
  const settings = runtime ? { runtimeConfigRef: { name: org } } : {};
  const chosen = services.flatMap((tag, service) => (tag ? [{ tag, service: `s${service}` }] : []));
  const spec = {
    package: p.source('{service}'),
    version: config ?? '<v3',
    services: chosen.map(({ service }) => service),
  };
  const packages = asFamily
    ? chosen.slice(0, 1).map(() => family(org, { ...spec, ...settings }))
    : [
        ...chosen.map(({ service, tag }) => provider(`${org}-${service}`, p.reference(service, tag), settings)),
        ...(config ? [provider(`${org}-config`, p.reference(p.family, config))] : []),
      ];
  return [runtimeConfig(org, runtime?.replicas ?? 1, runtime?.memory ?? '64Mi'), ...packages];
}

describe('what a plan predicts', () => {
  let box: TestSandbox;
  /** Plans are made as the user `cli`, so that the audit log tells their requests from those of `apply`. */
  let reader: Kube;
  before(async () => {
    box = await startTestSandbox({ controllers: true });
    reader = kubeOver(openTransport(await findConnection({ kubeconfig: box.kubeconfigOf('cli'), env: {} })));
    await box.startManager();
  });
  after(async () => {
    await reader.close();
    await box.stop();
  });

  /** Applies `objects`, and compares the cluster with the plan that was shown. */
  async function applyAndCompare(org: string, objects: readonly object[]): Promise<Plan> {
    const { kube, namespace } = box;
    const files = await parseFiles(parseDocuments('files', stream(objects)));
    expect(files.problems).to.deep.equal([]);
    const source = createSource({ settings: settingsOf(undefined), cacheDir: `${box.dir}/plan-cache` });
    const settings = { namespace, gates: parseGates(''), familyAccess: 'write', serverDryRun: false } as const;
    const plan = async () =>
      makePlan(await readPlanTarget(reader, namespace), {
        ...settings,
        files,
        set: org,
        prune: true,
        openSource: async () => source,
      });

    const before = await observe(box, org);
    const shown: Plan[] = [];
    const options = {
      kube,
      namespace,
      plan,
      keepGoing: true,
      acceptBreaks: true,
      wait: true,
      timeoutMs: 60_000,
      progress() {},
    };
    const failure = await apply({ ...options, show: (it) => shown.push(it) }).catch(messageOf);
    const last = shown.at(-1);
    if (!last) throw new Error(`No plan was shown: ${String(failure)}`);
    const story = renderText(last, { width: 120, detail: ['objects', 'packages', 'crds', 'pods'] });
    if (noticesWithSeverity(last, 'hold').length > 0) expect(failure, story).to.match(/^As the plan says/);
    else expect(failure, story).to.equal(undefined);

    await until('the cluster to be as planned', async () => {
      const [found, expected] = [actual(before, await observe(box, org)), predicted(before, last)];
      for (const part of ['packages', 'crds', 'crdCount', 'pods', 'permissions'] as const) {
        expect(
          found[part],
          `${story}\n${part}: ${JSON.stringify(found[part])}\nplanned: ${JSON.stringify(expected[part])}`,
        ).to.deep.equal(expected[part]);
      }
      return true;
    });
    const { objects: writes, crds, pods, permissions } = (await plan()).plan;
    expect({ writes, crds, pods, permissions }, `planning again after\n${story}`).to.deep.equal({
      writes: [],
      crds: [],
      pods: [],
      permissions: [],
    });
    return last;
  }

  const outcomesOf = ({ packages }: Plan) => packages.map(({ name, outcome }) => `${name} ${outcome}`).sort();

  it('is that a family moves no member where a package outside it pins one', async () => {
    const p = packagesIn(box, 'pinned');
    for (const tag of ['v1.0.0', 'v2.0.0']) await p.publishFamily(tag, 'a', 'b');
    await p.publish('app', 'v1.0.0', [], { needs: { a: '<v2' } });
    const files = (version: string) => [
      family('pinned', { package: p.source('{service}'), version, services: ['a', 'b'] }),
    ];
    await applyAndCompare('pinned', files('v1.0.0'));
    const app = provider('pinned-app', p.reference('app', 'v1.0.0'));
    await applyAndCompare('pinned', [...files('v1.0.0'), app]);
    const plan = await applyAndCompare('pinned', [...files('v2.0.0'), app]);
    expect(outcomesOf(plan)).to.deep.equal(['pinned-a held', 'pinned-b held', 'pinned-provider-family-pinned held']);
    await until('the family to say so', async () =>
      conditionOf(await box.kube.objects(FAMILIES).get('pinned'), 'Ready')?.message?.includes('no member was changed'),
    );
  });

  it('is that pauses hold upgrades and removals, and objects hold a removal', async () => {
    const p = packagesIn(box, 'still');
    const names = ['paused', 'frozen', 'kept', 'used', 'free'];
    for (const name of names)
      for (const tag of ['v1.0.0', 'v2.0.0']) await p.publish(name, tag, [`things.${name}.still.io`]);
    const at = (tag: string, name: string, annotations?: object) =>
      provider(`still-${name}`, p.reference(name, tag), {}, annotations);
    await applyAndCompare(
      'still',
      names.map((name) => at('v1.0.0', name)),
    );
    const intact = await p.keep('things.used.still.io');
    const pause = { [PAUSED]: 'true' };
    for (const name of ['still-frozen', 'still-kept']) {
      await box.kube
        .objects(PROVIDER_REVISIONS)
        .patch((await p.healthy(name)).metadata.name, { metadata: { annotations: pause } });
    }
    const plan = await applyAndCompare('still', [at('v2.0.0', 'paused', pause), at('v2.0.0', 'frozen')]);
    expect(outcomesOf(plan)).to.deep.equal([
      'still-free proceeds',
      'still-frozen held',
      'still-kept held',
      'still-paused held',
      'still-used held',
    ]);
    await intact();
  });

  it('is that a trim removes empty CRDs and restarts their provider, and that an idle provider has no pod', async () => {
    const p = packagesIn(box, 'lean');
    const kinds = { busy: ['useds', 'spares'], quiet: ['spares'], late: ['spares'] };
    for (const [name, plurals] of Object.entries(kinds)) {
      const crds = plurals.map((plural) => `${plural}.${name}.lean.io`);
      await p.publish(name, 'v1.0.0', crds, { spec: { capabilities: ['safe-start'] } });
    }
    const [busy, quiet, late] = Object.keys(kinds).map((name) => provider(`lean-${name}`, p.reference(name, 'v1.0.0')));
    const policy = (...activate) => ({
      apiVersion: 'apiextensions.crossplane.io/v1alpha1',
      kind: 'ManagedResourceActivationPolicy',
      metadata: { name: 'lean', annotations: { [REMOVE_INACTIVE]: '2020-01-01T00:00:00Z' } },
      spec: { activate: ['useds.busy.lean.io', ...activate] },
    });
    const podsOf = ({ pods }: Plan) =>
      pods.map(({ package: key, before, after }) => `${key} ${before.pods}>${after.pods}`);
    await applyAndCompare('lean', [busy, quiet]);
    const trim = await applyAndCompare('lean', [busy, quiet, policy()]);
    expect(podsOf(trim)).to.have.members(['Provider/lean-busy 1>1', 'Provider/lean-quiet 1>0']);
    expect(podsOf(await applyAndCompare('lean', [busy, quiet, late, policy()]))).to.deep.equal([]);
    const wake = await applyAndCompare('lean', [busy, quiet, late, policy('spares.late.lean.io')]);
    expect(podsOf(wake)).to.deep.equal(['Provider/lean-late 0>1']);
  });

  it('is that an upgrade which could harm objects is held while a restore may still bring them', async () => {
    const p = packagesIn(box, 'restored');
    for (const [tag, ...fields] of [
      ['v1.0.0', 'size', 'zone'],
      ['v2.0.0', 'zone'],
    ]) {
      await p.publish('db', tag, [crd('things.db.restored.io', { schema: schemaWith(...fields) })]);
    }
    const at = (tag: string) => [provider('restored-db', p.reference('db', tag))];
    await applyAndCompare('restored', at('v1.0.0'));
    // A restored revision has a new UID, and still records its old one.
    const annotations = { [COMMITTED_UID]: 'uid-before-the-restore' };
    await box.kube
      .objects(PROVIDER_REVISIONS)
      .patch((await p.healthy('restored-db')).metadata.name, { metadata: { annotations } });
    expect(outcomesOf(await applyAndCompare('restored', at('v2.0.0')))).to.deep.equal(['restored-db held']);
    await until('the controller to hold it too', async () =>
      conditionOf(await box.kube.objects(PROVIDERS).get('restored-db'), 'Ready')?.message?.includes(
        'restored from a backup',
      ),
    );
  });

  it('is what apply and the controllers do, and takes nothing but reads', async function () {
    this.timeout(HISTORIES * 90_000);
    const seen = new Set<string>();
    let runs = 0;
    const property = fc.asyncProperty(history, async (given) => {
      const org = `org${++runs}x`;
      const p = packagesIn(box, org);
      await publish(p, org, given);
      const checks = new Map<string, () => Promise<void>>();
      for (const next of given.steps) {
        const kind = `things.s${next.stored}.${org}.io`;
        const spec = (await observe(box, org)).crds[kind];
        if (spec && !checks.has(kind))
          checks.set(kind, await p.keep(kind, 'v1', spec.includes('size') ? { spec: { size: 'L' } } : {}));
        const plan = await applyAndCompare(org, filesOf(p, org, given.asFamily, next));
        for (const { action, outcome } of plan.packages) seen.add(outcome === 'held' ? outcome : action);
        for (const isIntact of checks.values()) await isIntact();
      }
    });
    await fc.assert(property, { seed: SEED, numRuns: HISTORIES, endOnFailure: true, unbiased: true });
    expect([...seen], 'the histories must be worth running').to.include.members(['add', 'move', 'remove', 'held']);
    expect([...new Set(box.audited('cli').map(({ verb }) => verb))]).to.have.members(['get', 'list']);
  });
});
