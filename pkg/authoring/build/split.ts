// Drafts the packages of a family from one source.
import { buffer } from 'node:stream/consumers';
import type { Dependency, PackageMeta } from '../../../apis/package-meta.ts';
import { attempt } from '../../client/oci/artifact.ts';
import { shaped } from '../../client/oci/errors.ts';
import { readImages, type Image } from '../../client/oci/image.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { rootGroups } from '../../format/family/groups.ts';
import {
  CONFIG,
  configNameIn,
  nameIn,
  parseTemplate,
  referenceIn,
  type Template,
} from '../../format/family/template.ts';
import { withoutPackage } from '../../format/xpkg/build.ts';
import { parseReleaseTag } from '../../model/solver/constraint.ts';
import { groupBy } from '../../util/collections.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count, listOf } from '../../util/text.ts';
import { parseYaml } from '../../util/yaml/parse.ts';
import type { BuildContext } from '../source/context.ts';
import { documentFrom, storeDocument, type StoredObject } from '../source/documents.ts';
import type { ExampleFile } from '../source/examples.ts';
import { memberMeta } from '../source/meta.ts';
import { readSource } from '../source/source.ts';
import type { FamilySpec } from '../source/spec.ts';
import { constraintOn, draftBundle } from './bundle.ts';
import { newDraft, type PackageDraft, type ReleaseDraft } from './draft.ts';
import { partition, type CrdIdentity, type Partition, type PartitionMember } from './partition.ts';
import { splitExamples } from './split-examples.ts';
import { WebhookConfiguration, memberWebhooks } from './webhooks.ts';

type StoredCrd = CrdIdentity & { readonly object: StoredObject };

interface Monolith {
  readonly meta?: PackageMeta;
  readonly crds: readonly StoredCrd[];
  readonly webhooks: readonly WebhookConfiguration[];
  readonly examples: readonly ExampleFile[];
  readonly runtimes: readonly Image[];
}

/** A family whose CRDs and examples have been assigned to its members. */
interface FamilyPlan extends Partition<StoredCrd> {
  readonly spec: FamilySpec;
  readonly template: Template;
  readonly configName: string;
  readonly monolith: Monolith;
  readonly examples: ReadonlyMap<string, readonly ExampleFile[]>;
}

/** Drafts the members of a family, each after its dependencies, and then its bundles. */
export async function draftFamily(spec: FamilySpec, context: BuildContext): Promise<ReleaseDraft> {
  const plan = await planFamily(spec, context);
  const { members, leftOut, monolith, template } = plan;
  const crds = members.flatMap((member) => member.crds);
  context.progress(`Splitting ${count(crds.length, 'CRD')} into ${count(members.length, 'package')}`);
  if (leftOut.length > 0) context.progress(`Leaving out ${listOf(leftOut.map(({ service }) => service))}`);
  for (const warning of splitWarnings(plan)) context.warn(warning);

  const drafts = await mapParallel(members, 1, (member) => draftMember(plan, member, context));
  const bundles = Object.entries(spec.bundles ?? {}).map(([name, services]) =>
    draftBundle({ to: referenceIn(template, name), references: services.map((it) => memberReference(plan, it)) }),
  );
  return { packages: [...drafts, ...bundles], monolith: monolith.runtimes };
}

/** Reads the monolith, and assigns its CRDs and examples to members. */
async function planFamily(spec: FamilySpec, context: BuildContext): Promise<FamilyPlan> {
  const template = parseTemplate(spec.to);
  if (!parseReleaseTag(template.version)) {
    throw new UsageError(`The tag ${template.version} is no version such as v1.2.0, so no dependency could find it.`);
  }
  context.progress(`Reading ${spec.source.name}`);
  const monolith = await attempt('split', spec.source.name, () => readMonolith(spec, context));
  const cloud = rootGroups(monolith.crds)[0]?.replace(/\..*/, '');
  const configName = spec.configName ?? configNameIn(template) ?? (cloud && `provider-family-${cloud}`);
  if (!configName || !/^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/.test(configName)) {
    throw new UsageError('The config provider needs a name of up to 63 of a-z, 0-9 and "-". Give --config-name.');
  }
  const { members, leftOut } = partition(monolith.crds, spec.rules);
  const examples = splitExamples(monolith.examples, [...members, ...leftOut]);
  const plan = { members, leftOut, spec, template, configName, monolith, examples };
  checkNames(plan);
  return plan;
}

async function readMonolith(spec: FamilySpec, context: BuildContext): Promise<Monolith> {
  const { meta, objects, examples, image } = await readSource(spec, context);
  if (meta && meta.kind !== 'Provider') throw new UserError(`it is a ${meta.kind}, and only a Provider can be split`);
  const crds: StoredCrd[] = [];
  const webhooks: WebhookConfiguration[] = [];
  for (const object of objects) {
    const { crd, installedBy, bytes, place } = object;
    if (crd) {
      crds.push({ ...crd, object });
    } else if (installedBy === 'Provider') {
      webhooks.push(shaped(WebhookConfiguration, parseYaml((await buffer(bytes.open())).toString()), place));
    } else {
      context.warn(`The document at ${place} is left out: a Provider does not install that kind.`);
    }
  }
  if (crds.length === 0) throw new UserError('it holds no CRD');
  const images = image && (await readImages(image.source, image.digest));
  return { meta, crds, webhooks, examples, runtimes: (images ?? []).map(withoutPackage) };
}

/** Throws if two packages would have the same name, or if a bundle or `serviceMeta` names an unknown service. */
function checkNames(plan: FamilyPlan): void {
  const services = plan.members.map(({ service }) => service);
  const bundles = Object.entries(plan.spec.bundles ?? {});
  const names = [...services.map((service) => memberName(plan, service)), ...bundles.map(([name]) => name)];
  for (const [name, alike] of groupBy(names, (name) => name)) {
    if (alike.length > 1) throw new UserError(`Two packages of the family would be called ${name}. Rename one.`);
  }
  const refuseUnknown = (subject: string, wanted: readonly string[], known: readonly string[]) => {
    const unknown = wanted.filter((service) => !known.includes(service));
    if (unknown.length === 0) return;
    throw new UserError(`${subject} has ${listOf(unknown)}, but the services are ${listOf(known, 8)}.`);
  };
  for (const [name, wanted] of bundles) refuseUnknown(`The bundle ${name}`, wanted, services);
  const leftOut = plan.leftOut.map(({ service }) => service);
  refuseUnknown('serviceMeta', Object.keys(plan.spec.serviceMeta ?? {}), [...services, ...leftOut]);
}

function memberName({ template, configName }: FamilyPlan, service: string): string {
  return service === CONFIG ? configName : nameIn(template, service);
}

function memberReference(plan: FamilyPlan, service: string): string {
  return referenceIn(plan.template, memberName(plan, service));
}

function* splitWarnings({ spec, template, monolith, members }: FamilyPlan): Iterable<string> {
  if (!template.prefix.includes('/')) {
    yield `${spec.to} has no organisation in its path, so the members will share no permissions.`;
  }
  if (members[0]?.crds.length === 0) yield 'No CRD belongs to the config provider, so it is empty and has no runtime.';
  if (spec.runtime?.kind === 'none' && monolith.webhooks.length > 0) {
    yield 'The admission webhooks are left out: with no runtime, none would answer.';
  }
}

async function draftMember(
  plan: FamilyPlan,
  member: PartitionMember<StoredCrd>,
  { spool }: BuildContext,
): Promise<PackageDraft> {
  const { spec, monolith } = plan;
  const { service, crds } = member;
  const meta = memberMeta({
    name: memberName(plan, service),
    family: plan.configName,
    service,
    dependencies: memberDependencies(plan, member),
    inherited: monolith.meta,
    overrides: [spec.meta, spec.serviceMeta?.[service]],
  });
  const hasRuntime = spec.runtime?.kind !== 'none' && crds.length > 0;
  const objects = crds.map(({ object }) => object);
  for (const webhook of hasRuntime ? memberWebhooks(member, monolith.webhooks, plan) : []) {
    const stored = await storeDocument({ bytes: Buffer.from(documentFrom(webhook)), line: 1 }, spool, {});
    objects.push(...stored.filter((document) => 'bytes' in document));
  }
  const examples = plan.examples.get(service);
  return newDraft(memberReference(plan, service), meta, { service, objects, examples, hasRuntime });
}

/**
 * A member's `dependsOn`. The config provider inherits the monolith's dependencies, and every other member depends on
 * the config provider and on its own core.
 */
function memberDependencies(plan: FamilyPlan, { service, dependsOn }: PartitionMember<StoredCrd>): Dependency[] {
  if (service === CONFIG) {
    // A source that is a member of a family already must not bring a second config provider.
    const isConfig = ({ package: repository }: Dependency) => /\/provider-family-[^/]+$/.test(repository);
    return (plan.monolith.meta?.dependencies ?? []).filter((dependency) => !isConfig(dependency));
  }
  return dependsOn.map((member) => {
    const reference = memberReference(plan, member);
    const chosen = (member === CONFIG && plan.spec.configConstraint) || `>=${plan.template.version}`;
    const constraint = constraintOn(reference, chosen === 'exact' ? undefined : chosen);
    return { kind: 'Provider', package: sourceOf(reference), constraint };
  });
}
