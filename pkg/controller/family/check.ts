// The upgrade check, for every member before any is changed. Crossplane would make none.
import pLimit from 'p-limit';
import type { ProviderFamily } from '../../../apis/family.ts';
import { ALLOW_UPGRADE, MIGRATE_STORAGE, PROTECTION_FINALIZER } from '../../../apis/marks.ts';
import { preflight } from '../../cluster/preflight.ts';
import { isUpToDate } from '../../crd/applied.ts';
import { describeFindings } from '../../crd/findings.ts';
import { selectObjects } from '../../crd/selection.ts';
import { blockingFindings, packageProblem, versionProblem } from '../../lifecycle/admission.ts';
import type { Expansion, Member } from '../../solver/members.ts';
import { meets } from '../../solver/requirement.ts';
import type { PackageSource } from '../../xpkg/source.ts';
import type { Context } from '../context.ts';
import type { View, Watches } from './view.ts';

const SIDE_BY_SIDE = 3;

export interface Tools {
  readonly context: Context;
  readonly source: PackageSource;
  readonly watches: Watches;
}

/** Why `changing` must not be written, if so. Rejects when a package or the cluster cannot be read. */
export async function objectionTo(
  family: ProviderFamily,
  expansion: Expansion,
  changing: readonly Member[],
  view: View,
  tools: Tools,
): Promise<string | undefined> {
  const limit = pLimit(SIDE_BY_SIDE);
  const inside = [...expansion.members.map(({ provider }) => provider), ...expansion.leaving];
  const insiders = new Set(inside.map(({ spec }) => view.identities.of(spec.package)));
  const check = async (member: Member) => {
    const objection = brokenDependent(member, insiders, view) ?? (await unfitContent(family, member, view, tools));
    return objection === undefined ? [] : [`${member.provider.metadata.name}: ${objection}`];
  };
  const found = await Promise.all(changing.map((member) => limit(check, member))).finally(() => limit.clearQueue());
  const [first, ...others] = found.flat();
  if (first === undefined) return undefined;
  const more = others.length > 0 ? ` Of the other members, ${others.length} would be held too.` : '';
  return `${expansion.version} is held back, and no member was changed. ${first}${more}`;
}

function brokenDependent({ provider, present }: Member, insiders: ReadonlySet<string>, view: View): string | undefined {
  const breaks = (constraint: string) =>
    present && meets(present.spec.package, constraint) && !meets(provider.spec.package, constraint);
  const need = view.needsOn(provider).find(({ by, constraint }) => !insiders.has(by) && breaks(constraint));
  return (
    need && `${need.revision} needs it at ${need.constraint}. Change that package first, or choose another version.`
  );
}

async function unfitContent(
  family: ProviderFamily,
  { provider, present }: Member,
  view: View,
  { context: { kube, signal }, source, watches: { crds, policies } }: Tools,
): Promise<string | undefined> {
  const { package: reference, packagePullSecrets, ignoreCrossplaneConstraints } = provider.spec;
  const content = await source.load(reference, { pullSecrets: packagePullSecrets?.map(({ name }) => name), signal });
  // Crossplane has a version of its own, and migrates no storage.
  const isOurs = present?.metadata.finalizers?.includes(PROTECTION_FINALIZER) ?? false;
  const problem =
    packageProblem('Provider', content) ??
    (isOurs ? versionProblem(content.meta.crossplaneConstraint, ignoreCrossplaneConstraints)?.message : undefined);
  if (problem !== undefined) return problem;

  const selected = selectObjects(content, policies.list(), (name) => crds.get(name) !== undefined);
  const objects = selected.filter((it) => (present ?? crds.get(it.name)) && !isUpToDate(crds.get(it.name), it));
  const rollback = view
    .revisionsOf(provider)
    .some(({ spec }) => spec.image === reference && spec.desiredState === 'Inactive');
  const { findings } = await preflight(kube, content, objects, { dryRun: present !== undefined, rollback, signal });
  const annotations = { ...provider.metadata.annotations, ...(!isOurs && { [MIGRATE_STORAGE]: 'false' }) };
  const blocking = blockingFindings(
    { ...provider, metadata: { ...provider.metadata, annotations } },
    content.digest,
    findings,
  );
  if (blocking.length === 0) return undefined;
  const canOverride = blocking.every(({ severity }) => severity === 'hold');
  const override = ` To go on regardless, set the annotation ${ALLOW_UPGRADE} of ProviderFamily ${family.metadata.name} to that version.`;
  return describeFindings(blocking) + (canOverride ? override : '');
}
