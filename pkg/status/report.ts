// A cluster's packages as `xfam status` shows them. Its JSON output is this report.
import type { ActivationRule } from '../../apis/activation-rule.ts';
import { conditionOf } from '../../apis/conditions.ts';
import type { ProviderFamily } from '../../apis/family.ts';
import { CRD_BUDGET, nearsBudget } from '../crd/budget.ts';
import { groupBy } from '../util/collections.ts';
import { count, listOf } from '../util/text.ts';
import { crdsByPackage, type Usage } from './kinds.ts';
import { packageEntries, type PackageEntry } from './packages.ts';
import type { ClusterState } from './state.ts';

export interface FamilyEntry {
  readonly name: string;
  readonly publisher: string;
  /** Package keys. */
  readonly members: readonly string[];
  /** The names of the members that run each version. More than one is skew. */
  readonly versions: Readonly<Record<string, readonly string[]>>;
}

export interface Notice {
  readonly code: 'CrdBudget' | 'VersionSkew' | 'Unneeded' | 'Orphaned' | 'ProviderFamily' | 'ActivationRule';
  readonly message: string;
}

export interface StatusReport {
  /** Whether every package has arrived: available, or staged on purpose. */
  readonly ready: boolean;
  readonly crds: {
    readonly cluster: number;
    readonly packages: number;
    readonly inUse?: number;
    readonly budget: number;
  };
  readonly families: readonly FamilyEntry[];
  readonly packages: readonly PackageEntry[];
  readonly notices: readonly Notice[];
}

export interface ReportOptions {
  readonly usage?: Usage;
  readonly budget?: number;
}

export function buildReport(state: ClusterState, { usage, budget = CRD_BUDGET }: ReportOptions = {}): StatusReport {
  const owned = crdsByPackage(state);
  const packages = packageEntries(state, owned, usage);
  const families = familiesOf(packages);
  const sum = (of: (entry: PackageEntry) => number) => packages.reduce((total, entry) => total + of(entry), 0);
  const counted = packages.every(({ crds }) => crds.inUse);
  return {
    ready: packages.every(({ stage }) => stage === 'ready'),
    crds: {
      cluster: state.crds.length,
      packages: sum(({ crds }) => crds.installed),
      inUse: counted ? sum(({ crds }) => crds.inUse?.length ?? 0) : undefined,
      budget,
    },
    families,
    packages,
    notices: [
      ...budgetNotices(state.crds.length, budget),
      ...families.flatMap(skewNotices),
      ...unneededNotices(packages),
      ...orphanNotices(owned, packages),
      ...state.families.flatMap(familyNotices),
      ...(state.rules ?? []).flatMap(ruleNotices),
    ],
  };
}

function familiesOf(packages: readonly PackageEntry[]): FamilyEntry[] {
  const labelled = packages.filter(({ family }) => family !== undefined);
  const groups = [...groupBy(labelled, ({ family, publisher }) => `${family} ${publisher}`)];
  return groups
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, members]) => {
      const running = groupBy(
        members.filter(({ version }) => version !== undefined),
        ({ version = '' }) => version,
      );
      return {
        name: members[0]?.family ?? '',
        publisher: members[0]?.publisher ?? '',
        members: members.map(({ key }) => key),
        versions: Object.fromEntries([...running].map(([version, some]) => [version, some.map(({ name }) => name)])),
      };
    });
}

function budgetNotices(total: number, budget: number): Notice[] {
  if (!nearsBudget(total, budget)) return [];
  const message =
    `The cluster has ${count(total, 'CRD')}, ${total > budget ? 'above' : 'near'} its budget of ${budget}. ` +
    'Each costs the API server memory and slows discovery. Remove the services that are not in use.';
  return [{ code: 'CrdBudget', message }];
}

function skewNotices({ name, versions }: FamilyEntry): Notice[] {
  // A digest says nothing about which version it is.
  const tagged = Object.entries(versions).filter(([version]) => !version.includes(':'));
  if (tagged.length < 2) return [];
  const camps = tagged.map(([version, members]) => `${version} (${listOf(members, 2)})`);
  return [
    { code: 'VersionSkew', message: `Version skew in ${name}: ${listOf(camps)}. Move the members to one version.` },
  ];
}

function unneededNotices(packages: readonly PackageEntry[]): Notice[] {
  return packages
    .filter(({ unneeded }) => unneeded)
    .map(({ kind, name, crds }) => {
      const remove = `kubectl delete ${kind.toLowerCase()}.pkg ${name}`;
      const next = crds.inUse?.length
        ? `It still holds objects of ${listOf(crds.inUse, 3)}.`
        : `To remove it: ${remove}`;
      return { code: 'Unneeded', message: `${name} came as a dependency, and nothing needs it any more. ${next}` };
    });
}

function orphanNotices(owned: ReadonlyMap<string, readonly string[]>, packages: readonly PackageEntry[]): Notice[] {
  const existing = new Set(packages.map(({ key }) => key));
  return [...owned]
    .filter(([key]) => !existing.has(key))
    .map(([key, crds]) => ({
      code: 'Orphaned',
      message: `${key} is gone and has left ${listOf(crds, 3)}. Install the package again to adopt what it left.`,
    }));
}

function familyNotices(family: ProviderFamily): Notice[] {
  const subject = `ProviderFamily ${family.metadata.name}`;
  const verdict = conditionOf(family, 'Ready') ?? conditionOf(family, 'Healthy');
  if (verdict?.status === 'True') return [];
  const message = verdict
    ? `${subject}: ${verdict.message ?? verdict.reason}`
    : `${subject} has no status yet. If this lasts, check that xfam runs the families job.`;
  return [{ code: 'ProviderFamily', message }];
}

function ruleNotices({ metadata, status }: ActivationRule): Notice[] {
  const notice = (text: string): Notice => ({
    code: 'ActivationRule',
    message: `ActivationRule ${metadata.name}: ${text}`,
  });
  if (!status) return [notice('nothing enforces it. Start xfam with the feature gate ActivationRules.')];
  const [ready, warnings] = [conditionOf({ status }, 'Ready'), conditionOf({ status }, 'Warnings')];
  const tried = status.revisions?.filter(({ state }) => state.startsWith('Would')).map(({ name }) => name) ?? [];
  const texts = [
    ready?.message,
    warnings?.message,
    tried.length > 0 && `but for dryRun, it would hold ${listOf(tried)}.`,
  ];
  return texts.filter((text) => typeof text === 'string').map(notice);
}
