// Builds the packages of a family from one source.
import type { Dependency } from '../../apis/package-meta.ts';
import { attempt } from '../oci/artifact.ts';
import type { Image } from '../oci/image.ts';
import { parseReference, sourceOf } from '../oci/reference.ts';
import { releaseVersionOf } from '../solver/constraint.ts';
import { groupBy } from '../util/collections.ts';
import { UsageError, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { count, listOf } from '../util/text.ts';
import { buildPackage } from '../xpkg/build.ts';
import { buildBundle } from './bundle.ts';
import { documentFrom } from './documents.ts';
import { rootGroups } from './groups.ts';
import { memberMeta } from './meta.ts';
import { readMonolith, type Monolith, type StoredCrd } from './monolith.ts';
import { partition, type Member, type Partition } from './partition.ts';
import { findRuntimes } from './runtimes.ts';
import { refuseUnsound, WHY_NOT_SHARED } from './soundness.ts';
import { CONFIG, type FamilySpec } from './spec.ts';
import { configNameIn, isTemplate, nameIn, parseTemplate, referenceIn, type Template } from './template.ts';
import { webhooksOf } from './webhooks.ts';
import type { BuiltPackage, Workshop } from './workshop.ts';

/** A family whose CRDs have been dealt out. */
interface FamilyPlan extends Partition<StoredCrd> {
  readonly spec: FamilySpec;
  readonly template: Template;
  readonly configName: string;
  readonly monolith: Monolith;
}

async function planFamily(spec: FamilySpec, workshop: Workshop): Promise<FamilyPlan> {
  const template = checkedTemplate(spec);
  const monolith = await readMonolith(spec.source, workshop);
  const cloud = rootGroups(monolith.crds)[0]?.replace(/\..*/, '');
  const configName = spec.configName ?? configNameIn(template) ?? (cloud && `provider-family-${cloud}`);
  if (!configName || !/^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/.test(configName)) {
    throw new UsageError('The config provider needs a name of up to 63 of a-z, 0-9 and "-". Give --config-name.');
  }
  const plan = { ...partition(monolith.crds, spec.rules), spec, template, configName, monolith };
  checkNames(plan);
  return plan;
}

function checkedTemplate({ to, runtime }: FamilySpec): Template {
  const template = parseTemplate(to);
  if (!releaseVersionOf(template.version)) {
    throw new UsageError(`The tag ${template.version} is no version such as v1.2.0, so no dependency could find it.`);
  }
  if (runtime.kind === 'image' && !isTemplate(runtime.template)) {
    throw new UsageError(`The runtime ${runtime.template} needs {service} in it. Shared by all, ${WHY_NOT_SHARED}.`);
  }
  return template;
}

function checkNames(plan: FamilyPlan): void {
  const services = plan.members.map(({ service }) => service);
  const bundles = Object.entries(plan.spec.bundles ?? {});
  const names = [...services.map((service) => nameOf(plan, service)), ...bundles.map(([name]) => name)];
  for (const [name, alike] of groupBy(names, (name) => name)) {
    if (alike.length > 1) throw new UserError(`Two packages of the family would be called ${name}. Rename one.`);
  }
  for (const [name, wanted] of bundles) {
    const unknown = wanted.filter((service) => !services.includes(service));
    if (unknown.length === 0) continue;
    throw new UserError(`The bundle ${name} has ${listOf(unknown)}, but the services are ${listOf(services, 8)}.`);
  }
}

function nameOf({ template, configName }: FamilyPlan, service: string): string {
  return service === CONFIG ? configName : nameIn(template, service);
}

function referenceOf(plan: FamilyPlan, service: string): string {
  return referenceIn(plan.template, nameOf(plan, service));
}

/** The members, each after those that it depends on, and then the bundles. */
export async function buildFamily(spec: FamilySpec, workshop: Workshop): Promise<BuiltPackage[]> {
  const plan = await planFamily(spec, workshop);
  const { members, monolith, template } = plan;
  const crds = members.flatMap((member) => member.crds);
  workshop.progress(`Splitting ${count(crds.length, 'CRD')} into ${count(members.length, 'package')}`);
  if (plan.leftOut.length > 0) workshop.progress(`Leaving out ${listOf(plan.leftOut.map(({ service }) => service))}`);
  for (const warning of warningsOf(plan)) workshop.warn(warning);

  const running = members.filter((member) => member.crds.length > 0);
  const packages = running.map(({ service }) => ({ service, name: nameOf(plan, service) }));
  const platforms = monolith.runtimes.filter(({ layers }) => layers.length > 0).map(({ platform }) => platform);
  const request = { runtime: spec.runtime, packages, version: template.version, platforms };
  const runtimes = await findRuntimes(request, workshop);
  await refuseUnsound(runtimes, monolith.runtimes);

  const built = await mapParallel(members, 4, (member) =>
    attempt('build', member.service, () => buildMember(plan, member, runtimes.get(member.service) ?? [], workshop)),
  );
  const bundles = await mapParallel(Object.entries(spec.bundles ?? {}), 1, ([name, services]) => {
    const references = services.map((service) => referenceOf(plan, service));
    return buildBundle({ to: referenceIn(template, name), references }, workshop);
  });
  return [...built, ...bundles];
}

function* warningsOf({ spec, template, monolith, members }: FamilyPlan): Iterable<string> {
  if (!template.home.includes('/')) {
    yield `${spec.to} has no organisation in its path, so the members will share no permissions.`;
  }
  if (members[0]?.crds.length === 0) yield 'No CRD belongs to the config provider, so it is empty and has no runtime.';
  if (spec.runtime.kind !== 'none') return;
  if (monolith.webhooks.length > 0) yield 'The admission webhooks are left out: with no runtime, none would answer.';
  const converted = members.flatMap(({ crds }) => crds).filter(({ conversionWebhook }) => conversionWebhook);
  if (converted.length > 0) {
    yield `With no runtime, nothing answers the conversion webhook of ${count(converted.length, 'CRD')}.`;
  }
}

async function buildMember(
  plan: FamilyPlan,
  member: Member<StoredCrd>,
  runtimes: readonly Image[],
  { spool }: Workshop,
): Promise<BuiltPackage> {
  const { service, crds } = member;
  const runs = runtimes.length > 0;
  const meta = memberMeta({
    name: nameOf(plan, service),
    family: plan.configName,
    dependencies: dependenciesOf(plan, member),
    runs,
    inherited: plan.monolith.meta,
    overrides: plan.spec.meta,
  });
  const webhooks = runs ? webhooksOf(member, plan.monolith.webhooks, plan) : [];
  const documents = [documentFrom(meta), ...crds.map(({ bytes }) => bytes), ...webhooks.map(documentFrom)];
  return {
    service,
    reference: parseReference(referenceOf(plan, service)),
    artifact: await buildPackage(documents, runtimes, spool),
    crds: crds.length,
    platforms: runtimes.map(({ platform }) => platform),
  };
}

/** What the monolith needed goes to the config provider, and so reaches every member. */
function dependenciesOf(plan: FamilyPlan, { service, needs }: Member<StoredCrd>): Dependency[] {
  if (service === CONFIG) {
    // A source that is a member of a family already must not bring a second config provider.
    const isConfig = ({ package: repository }: Dependency) => /\/provider-family-[^/]+$/.test(repository);
    return (plan.monolith.meta?.dependencies ?? []).filter((dependency) => !isConfig(dependency));
  }
  const constraint = `>=${plan.template.version}`;
  return needs.map((need) => ({ kind: 'Provider', package: sourceOf(referenceOf(plan, need)), constraint }));
}
