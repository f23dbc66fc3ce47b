// A user who installs, upgrades and deletes at random, and remembers what the cluster must hold in the end.
import fc from 'fast-check';
import { CRDS, DEPLOYMENTS } from '../../../apis/builtin.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import { crd, packagesIn, resourceNamed } from '../../../test/support/packages.ts';
import type { TestSandbox } from '../../../test/support/sandbox.ts';

const FAMILIES = ['red', 'green', 'blue'];
const SERVICES = ['compute', 'storage', 'network', 'queue'];
const KINDS = ['things', 'gadgets', 'widgets'];
const VERSIONS = 8;

export const STEPS = fc.noBias(
  fc.record({
    member: fc.nat(FAMILIES.length * SERVICES.length - 1),
    verb: fc.constantFrom('move', 'move', 'move', 'store', 'clear', 'delete'),
    version: fc.nat(VERSIONS - 1),
    propagation: fc.constantFrom('Background', 'Foreground'),
  }),
);
export type Step = typeof STEPS extends fc.Arbitrary<infer T> ? T : never;

interface Member {
  readonly org: string;
  readonly name: string;
  /** The CRD that is given an object. */
  readonly things: string;
  /** Undefined once it has been deleted. */
  tag?: string;
  /** Throws unless its object is still there. Undefined while it has none. */
  intact?: () => Promise<void>;
}

const tagOf = (version: number) => `v1.${version}.0`;

/** About 20 kB, and different in each version, so that every move rewrites its CRD. */
function schemaOf(version: number) {
  const field = { type: 'string', description: `As of version ${version}. `.repeat(10) };
  const properties = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`field${index}`, field]));
  return { type: 'object', properties: { spec: { type: 'object', properties } } };
}

export class Workload {
  readonly counts = { installs: 0, 'version changes': 0, deletions: 0, 'deletions that had to wait': 0, objects: 0 };
  readonly #box: TestSandbox;
  readonly #registry: string;
  readonly #members: Member[] = FAMILIES.flatMap((org) =>
    SERVICES.map((service) => ({ org, name: `${org}-${service}`, things: `things.${service}.${org}.io` })),
  );

  constructor(box: TestSandbox, registry: string) {
    this.#box = box;
    this.#registry = registry;
  }

  async publish(): Promise<void> {
    for (let version = 0; version < VERSIONS; version++) {
      const [tag, schema] = [tagOf(version), schemaOf(version)];
      for (const org of FAMILIES) await this.#packages(org).publishFamily(tag);
      for (const { org, name, things } of this.#members) {
        const { publish, family } = this.#packages(org);
        const crds = KINDS.map((kind) => crd(things.replace('things', kind), { schema }));
        await publish(name, tag, crds, { family, needs: { [family]: `>=${tag}` } });
      }
    }
  }

  async take({ member: index, verb, version, propagation }: Step): Promise<void> {
    const member = this.#members[index];
    if (!member) return;
    await member.intact?.();
    if (verb === 'move') await this.#move(member, tagOf(version));
    else if (verb === 'store') await this.#store(member);
    else if (verb === 'clear') await this.#clear(member);
    else await this.#delete(member, propagation);
  }

  /** Throws, with the first difference, unless the cluster is what the steps so far asked for. */
  async verify(): Promise<void> {
    const { kube, namespace } = this.#box;
    const providers = await kube.objects(PROVIDERS).list();
    for (const { org, name, things, tag, intact } of this.#members) {
      await intact?.();
      const provider = providers.find(({ metadata }) => metadata.name === name);
      const wanted = tag ? 'Available' : intact ? 'DeletionWaiting' : 'gone';
      const found = provider ? conditionOf(provider, 'Ready')?.reason : 'gone';
      if (found !== wanted)
        throw new Error(`${name} is ${found}, not ${wanted}: ${await this.#packages(org).complaints(name)}`);
      const active = (await this.#packages(org).revisions(name)).filter(isActive).map(({ spec }) => spec.image);
      if (tag && active.join() !== provider?.spec.package) throw new Error(`${name} runs ${active.join()}, not ${tag}`);
      if (!provider !== !(await kube.metadata(CRDS).get(things))) throw new Error(`${name} and its CRD have parted`);
    }
    const unready = providers.find((it) => !isDeleting(it) && conditionOf(it, 'Ready')?.status !== 'True');
    if (unready) throw new Error(`${unready.metadata.name} is not ready`);
    const running = (await kube.metadata(DEPLOYMENTS).list({ namespace })).length;
    const expected = providers.filter((it) => it.status?.currentRevision).length;
    if (running !== expected) throw new Error(`${expected} packages have ${running} Deployments`);
  }

  #packages(org: string) {
    return packagesIn({ kube: this.#box.kube, registry: this.#registry }, org);
  }

  async #move(member: Member, tag: string): Promise<void> {
    const { org, name } = member;
    if (member.tag === tag) return;
    if (member.tag) await this.#packages(org).change(name, tag);
    else if (await this.#box.kube.metadata(PROVIDERS).get(name)) return;
    else await this.#packages(org).install(name, tag);
    this.counts[member.tag ? 'version changes' : 'installs']++;
    member.tag = tag;
  }

  async #store(member: Member): Promise<void> {
    if (!member.tag || member.intact || !(await this.#box.kube.metadata(CRDS).get(member.things))) return;
    member.intact = await this.#packages(member.org).keep(member.things);
    this.counts.objects++;
  }

  async #clear(member: Member): Promise<void> {
    if (member.intact) await this.#box.kube.objects(resourceNamed(member.things)).delete('precious');
    member.intact = undefined;
  }

  async #delete(member: Member, propagation: Step['propagation']): Promise<void> {
    if (!member.tag) return;
    await this.#box.kube.objects(PROVIDERS).delete(member.name, { propagation });
    member.tag = undefined;
    this.counts.deletions++;
    if (member.intact) this.counts['deletions that had to wait']++;
  }
}
