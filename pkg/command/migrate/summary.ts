// The migration plan as users see it. `-o json` prints these types, so fields may be added but not changed.
import type { ActivationPolicy } from '../../../apis/activation-policy.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import type { NeededKind } from '../../model/usage/needs.ts';
import { groupBy } from '../../util/collections.ts';
import { labelledLines, bullets, paragraphs, table, wrap } from '../../util/layout.ts';
import { count, listOf } from '../../util/text.ts';
import { packagedCrdNames } from './members.ts';
import type { ServicePackage } from './search.ts';

export interface ServiceRow {
  /** The name of the member's Provider. */
  readonly name: string;
  readonly package: string;
  readonly service?: string;
  readonly crds: number;
  /** The kinds in use that this member provides. */
  readonly uses: readonly { readonly kind: string; readonly reason: string }[];
  readonly why: string;
}

/** The chosen members. This part of a plan needs no cluster. */
export interface Selection {
  readonly monolith: string;
  /** Dependencies first. */
  readonly members: readonly ServiceRow[];
  readonly unread: readonly string[];
  /** With --from-files: the kinds in the files that no member provides. */
  readonly leftOut?: readonly string[];
}

export interface MigrationSummary extends Selection {
  /** `before` and `after` count every CRD of the cluster. */
  readonly crds: {
    readonly before: number;
    readonly after: number;
    readonly kept: number;
    readonly added: readonly string[];
    readonly dropped: readonly string[];
  };
  /** With --trim: the activation policies that are written. */
  readonly policies?: readonly ActivationPolicy[];
  readonly pods: { readonly before: number; readonly after: number };
  readonly serviceAccounts: {
    readonly before?: string;
    readonly after: readonly string[];
    readonly changed: boolean;
    /** The names in `after` that end in `*` cannot be known in advance. */
    readonly unpredictable?: boolean;
  };
  readonly rollback: { readonly possibleAfterActivation: boolean; readonly storageMoves: readonly string[] };
  readonly notes: readonly string[];
}

/** Builds the plan's row for each member, with the reason why it was chosen. */
export function serviceRows(
  members: readonly { readonly servicePackage: ServicePackage; readonly name: string }[],
  needs: readonly NeededKind[],
  keep: readonly string[],
): ServiceRow[] {
  return members.map(({ servicePackage, name }) => {
    const uses = needs.filter(({ id }) => servicePackage.holds.has(id)).map(({ id, reason }) => ({ kind: id, reason }));
    const kept = servicePackage.service !== undefined && keep.includes(servicePackage.service);
    const why = uses.length > 0 ? `${count(uses.length, 'kind')} in use` : kept ? '--keep' : 'a dependency';
    return {
      name,
      package: servicePackage.reference,
      service: servicePackage.service,
      crds: packagedCrdNames(servicePackage).length,
      uses,
      why,
    };
  });
}

export function describeSelection({ monolith, members, unread, leftOut = [] }: Selection, width: number): string {
  const rows = members.map(({ name, crds, why }) => [`  ${name}`, String(crds), why]);
  const uses = members.flatMap(({ uses }) => uses).map(({ kind, reason }) => `${kind} (${reason})`);
  return paragraphs([
    `${monolith} becomes ${count(members.length, 'package')}:`,
    table([['  PROVIDER', 'CRDS', 'WHY'], ...rows]),
    ['Packages:', ...members.map((member) => `  ${member.package}`)].join('\n'),
    uses.length > 0 ? wrap(`${listOf(uses, 8)}.`, width, 'In use: ', '  ') : '',
    bullets('Left out, as none of these packages holds them:', leftOut, width),
    bullets('Could not read these. If they compose other kinds, add --keep SERVICE:', unread, width),
  ]);
}

export function describeSummary(summary: MigrationSummary, width: number): string {
  const { crds, pods, serviceAccounts: accounts, rollback } = summary;

  const groups = [...groupBy(crds.dropped, (name) => splitCrdName(name).group).keys()];
  const dropped = groups.length > 3 ? `in ${listOf(groups, 3)}` : listOf(crds.dropped, 4);
  const moves = `${listOf(rollback.storageMoves, 9)} ${rollback.storageMoves.length === 1 ? 'moves its' : 'move their'}`;
  const handover = `${crds.kept} handed over, ${crds.added.length} added, ${crds.dropped.length} dropped`;
  const sameAccounts = `unchanged${accounts.before ? `: ${accounts.before}` : ''}`;
  const facts = {
    CRDs: `${crds.before} before, ${crds.after} after: ${handover}`,
    Dropped: dropped && `${summary.policies ? '' : 'with the monolith, '}all empty: ${dropped}`,
    Policies: listOf(namesOf(summary.policies ?? [])),
    Pods: `${pods.before} before, ${pods.after} after`,
    Accounts: accounts.changed ? describeAccounts(summary) : sameAccounts,
    Rollback: rollback.possibleAfterActivation
      ? 'possible, also after activation'
      : `NOT possible after activation: ${moves} storage version`,
  };
  return paragraphs([
    describeSelection(summary, width),
    labelledLines(facts, width),
    bullets('Notes:', summary.notes, width),
  ]);
}

export function describeAccounts({ serviceAccounts }: MigrationSummary): string {
  const { before = 'the present one', after, unpredictable } = serviceAccounts;
  if (unpredictable) {
    return `the ServiceAccount changes from ${before} to ${listOf(after, after.length)}, and this Crossplane renames it at every change to a Provider. Name the account in the monolith's DeploymentRuntimeConfig (spec.serviceAccountTemplate.metadata.name) first. Otherwise cloud trust policies must allow any such name`;
  }
  return `the ServiceAccount changes from ${before} to ${listOf(after, after.length)}. Cloud trust policies that name it must allow ${after.length === 1 ? 'that' : 'these'} first`;
}
