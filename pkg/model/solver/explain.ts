// Writes the message that tells a user why a release cannot be installed, and what to change.
import { messageOf } from '../../util/errors.ts';
import { listOf, printable } from '../../util/text.ts';
import type { Fact, Demand } from './facts.ts';
import { parseRequirement, versionLabel } from './requirement.ts';
import type { Installation, Outcome } from './resolution.ts';
import { installationKey, type Candidate, type Slot } from './slot.ts';

const MOST_SENTENCES = 8;

/**
 * Builds the outcome of a rejected candidate from the facts that rule it out: `unavailable` if a registry could not be
 * read, and `conflict` otherwise.
 */
export function explain(subject: Candidate, facts: readonly Fact[]): Outcome {
  const needs = facts.filter((fact) => fact.kind === 'need');
  const origin = facts.find((fact) => fact.kind === 'unavailable')?.origin;
  const premises = groupDemands(subject, needs).map(describeNeeds);
  if (origin) {
    const cause = origin.failure?.cause;
    const problem = `${origin.repository} cannot be looked up: ${messageOf(cause).replace(/\.$/, '')}.`;
    return { state: 'unavailable', message: joinSentences(premises, [problem]), cause };
  }
  const slots = new Set(facts.map(({ slot }) => slot));
  const remarks = [...slots].flatMap((slot) => describeSlot(slot, subject, facts) ?? []);
  const advice = describeRemedies(subject, needs, facts);
  return { state: 'conflict', message: joinSentences([...premises, ...remarks], [advice]) };
}

/** Joins sentences into one message. The middle of a long explanation is left out, and `ending` is always kept. */
function joinSentences(sentences: readonly string[], ending: readonly string[]): string {
  const hidden = sentences.length - MOST_SENTENCES;
  const shown =
    hidden > 1
      ? [...sentences.slice(0, MOST_SENTENCES - 2), `(${hidden} more steps.)`, ...sentences.slice(-2)]
      : sentences;
  return printable([...shown, ...ending].join(' '));
}

/**
 * Groups demands by dependent and dependency, so that each group becomes one sentence. The demands of `subject` come
 * first.
 */
function groupDemands(subject: Candidate, needs: readonly Demand[]): (readonly [Demand, ...Demand[]])[] {
  const groups = new Map<string, [Demand, ...Demand[]]>();
  for (const need of needs) {
    const key = `${displayName(need.from)} ${need.slot.identity}`;
    const group = groups.get(key);
    if (group) group.push(need);
    else groups.set(key, [need]);
  }
  const rank = ([{ from }]: readonly [Demand, ...Demand[]]) => (from.slot === subject.slot ? 0 : from.holder ? 2 : 1);
  return [...groups.values()].sort((a, b) => rank(a) - rank(b));
}

/** One sentence for a group of demands, such as `Provider/s3 v1.0.0 needs example.com/config >=v1.0.0.` */
function describeNeeds(group: readonly [Demand, ...Demand[]]): string {
  const [{ from, dependency }] = group;
  const needs = group.toSorted((a, b) => byVersion(a.from, b.from));
  const candidates = [...new Set(needs.map((need) => need.from))];
  const constraints = [...new Set(needs.map((need) => need.dependency.constraint))].map((text) =>
    parseRequirement(text) ? text : `"${text}" (which is no valid constraint)`,
  );
  const asked = constraints.length > 3 ? `${constraints[0] ?? ''} up to ${constraints.at(-1) ?? ''}` : '';
  const wanted = asked || constraints.join(candidates.length > 1 ? ' or ' : ' and ');
  return `${displayName(from)} ${describeVersions(candidates)} ${candidates.length > 1 ? 'need' : 'needs'} ${dependency.package} ${wanted}.`;
}

/**
 * Says why a package cannot take another version, such as that a user declared it. Undefined if nothing prevents that.
 */
function describeSlot(slot: Slot, subject: Candidate, facts: readonly Fact[]): string | undefined {
  const kinds = new Set(facts.filter((fact) => fact.slot === slot).map(({ kind }) => kind));
  if (kinds.has('missing') || kinds.has('exhausted')) return describeRegistry(slot);
  if (slot.open || slot === subject.slot) return undefined;

  const holder = requestedOrInstalled(slot);
  if (!holder) return `${slot.repository} cannot be installed, as it is not a repository with its registry named.`;
  const key = installationKey(holder);
  if (holder.deleting) return `${key} is being deleted.`;

  const version = versionLabel(holder.reference);
  const running = holder.running && versionLabel(holder.running.reference);
  const state =
    running === undefined || running === version ? `is at ${version}` : `runs ${running} and is set to ${version}`;
  if (holder.automatic) return `${key} ${state}, and the feature gate DependencyUpgrades is off.`;
  const isUnversioned = slot.candidates.every((candidate) => !candidate.version);
  return `${key} ${state}${isUnversioned ? ', which is no version' : ''}, and is not xfam's to move.`;
}

/** Says which versions the registry has and lacks for a package. */
function describeRegistry({ repository, candidates, listed, installed: incumbent }: Slot): string {
  const offers = candidates.filter(({ role }) => role !== 'unsatisfied' && role !== 'desired').sort(byVersion);
  const missing = offers.filter(({ release }) => release === null).map(({ reference }) => versionLabel(reference));
  const others = offers.filter(({ release }) => release !== null);
  if (!listed) return `${repository} has no ${listOf(missing, 3)}.`;
  if (others.length === 0 && !incumbent) return `The registry has no released version of ${repository}.`;
  return `${repository} has ${missing.length > 0 ? `no ${listOf(missing, 3)}, ` : ''}only ${describeVersions(others)}.`;
}

/** One sentence that lists what a user can change to end the conflict. */
function describeRemedies(subject: Candidate, needs: readonly Demand[], facts: readonly Fact[]): string {
  const involved = needs.flatMap(({ from, slot }) => [from.holder, slot.open ? undefined : requestedOrInstalled(slot)]);
  const others = [...new Set(involved)].filter((holder) => holder !== undefined).filter((it) => it !== subject.holder);
  const keys = (holders: readonly Installation[]) => listOf(holders.map(installationKey), 3);
  const changeable = others.filter(({ deleting }) => !deleting);
  const deleting = others.filter((holder) => holder.deleting);
  const lacking = facts.find(({ kind }) => kind === 'missing' || kind === 'exhausted')?.slot;
  const ways = [
    `Choose another version of ${displayName(subject)}`,
    ...(changeable.length > 0 ? [`change ${keys(changeable)}`] : []),
    ...(deleting.length > 0 ? [`let the deletion of ${keys(deleting)} finish`] : []),
    ...(lacking && others.length === 0 ? [`publish a version of ${lacking.repository} that fits`] : []),
  ];
  return `${ways.join(', or ')}.`;
}

/** The package that a user requests for this slot or, failing that, the installed one. */
function requestedOrInstalled(slot: Slot): Installation | undefined {
  return slot.find('desired')?.holder ?? slot.installed;
}

/** The key of the candidate's package, or its repository if no package exists yet. */
function displayName({ holder, slot }: Candidate): string {
  return holder ? installationKey(holder) : slot.repository;
}

/** Lists the versions of sorted candidates, as in `v1.0.0 and v1.1.0` or `v1.0.0 to v1.9.0 (10 versions)`. */
function describeVersions(candidates: readonly Candidate[]): string {
  const labels = [...new Set(candidates.map(({ reference }) => versionLabel(reference)))];
  return labels.length > 3
    ? `${labels[0] ?? ''} to ${labels.at(-1) ?? ''} (${labels.length} versions)`
    : listOf(labels);
}

function byVersion({ version: a }: Candidate, { version: b }: Candidate): number {
  return a && b ? a.compare(b) : Number(!a) - Number(!b);
}
