// Detects that a dependency is already installed from another repository, such as a mirror that no ImageConfig
// declares.

import { basename, dirname } from 'node:path/posix';
import { sourceOf, withVersion } from '../../client/oci/reference.ts';
import { listOf } from '../../util/text.ts';
import { aliasAdvice } from '../rbac/membership.ts';
import type { SolverInput } from './package-index.ts';
import { versionLabel } from './requirement.ts';
import { type Catalog, type Installation, type Outcome, Pending, type Resolution } from './resolution.ts';
import { type Candidate, installationKey } from './slot.ts';

/** An installed package, `of`, that has the same digest as the dependency `reference`. */
export interface Copy {
  readonly of: Installation;
  readonly reference: string;
}

/**
 * The copies that earlier solves recorded on revisions, except where the original repository has been installed since.
 */
export function recordedCopies({ installations, identities }: SolverInput): Copy[] {
  const isInstalled = (source: string) =>
    installations.some(({ reference }) => identities.of(reference) === identities.of(source));
  return installations.flatMap((of) =>
    of.sameAs && !of.deleting && !isInstalled(of.sameAs) ? { of, reference: of.sameAs } : [],
  );
}

/**
 * A made-up package at the copy's original reference, with which the solver meets the dependency instead of installing
 * it.
 */
export function standInInstallation({ of, reference }: Copy): Installation {
  const running = { reference, digest: installedDigest(of), dependencies: [] };
  return {
    ...of,
    name: `${of.name} (as ${sourceOf(reference)})`,
    reference,
    automatic: false,
    wanted: undefined,
    running,
  };
}

/**
 * For a dependency that is about to be installed, returns the installed package that has its digest. Returns a conflict
 * if a package of the same name has another digest and the same CRDs, and undefined if there is neither.
 */
export async function findInstalledCopy(
  { reference, release, slot }: Candidate,
  installations: readonly Installation[],
  catalog: Catalog,
): Promise<Copy | Outcome | undefined> {
  const others = installations.filter(({ deleting }) => !deleting);
  const same = others.find((other) => release?.digest !== undefined && installedDigest(other) === release.digest);
  if (same) return { of: same, reference };

  const [source, secrets] = [sourceOf(reference), [...slot.pullSecrets]];
  for (const other of others.filter((one) => basename(sourceOf(one.reference)) === basename(source))) {
    try {
      const theirs = other.running ?? other.wanted ?? (await catalog.release(other.reference, other.pullSecrets));
      if (!theirs) continue;
      const original = await catalog.release(withVersion(source, versionLabel(theirs.reference)), secrets);
      if (original?.digest !== undefined && original.digest === theirs.digest)
        return { of: other, reference: original.reference };
      const taken = new Set(await catalog.crds?.(theirs.reference, other.pullSecrets));
      const shared = (await catalog.crds?.(reference, secrets))?.filter((name) => taken.has(name)) ?? [];
      if (shared.length === 0) continue;
      const message =
        `It needs ${source}, which could not run beside ${installationKey(other)}: both have ${listOf(shared, 2)}. ` +
        `If the two are one package, ${aliasAdvice(dirname(source), dirname(sourceOf(other.reference)))}.`;
      return { state: 'conflict', message };
    } catch (cause) {
      // A registry that fails for the other package must not stop this one.
      if (cause instanceof Pending) return { state: 'unavailable', message: `${other.reference} is being read`, cause };
    }
  }
  return undefined;
}

/**
 * Points the edges to each stand-in at the real package, and drops the installs in `refused`. The dependents of a
 * refused install get its outcome.
 */
export function removeStandIns(
  resolution: Resolution,
  copies: readonly Copy[],
  refused: Map<string, Outcome>,
): Resolution {
  const holders = new Map(copies.map((copy) => [installationKey(standInInstallation(copy)), copy.of]));
  const installs = new Set(resolution.changes.filter(({ action }) => action === 'install').map(installationKey));
  const rewriteOutcome = (key: string): Outcome | undefined => {
    const outcome = refused.get(key) ?? resolution.outcomes.get(key);
    if (outcome?.state !== 'resolved') return outcome;
    const edges = outcome.edges.map((edge) => {
      const holder = holders.get(edge.key);
      return holder ? { ...edge, key: installationKey(holder), reference: (holder.running ?? holder).reference } : edge;
    });
    return edges.map((edge) => refused.get(edge.key)).find(Boolean) ?? { ...outcome, edges };
  };
  // Dependencies come before their dependents.
  for (const key of installs) {
    const outcome = rewriteOutcome(key);
    if (outcome && outcome !== resolution.outcomes.get(key) && outcome.state !== 'resolved') refused.set(key, outcome);
  }
  const keys = [...resolution.outcomes.keys()].filter((key) => !holders.has(key) && !refused.has(key));
  return {
    outcomes: new Map(keys.map((key) => [key, rewriteOutcome(key) ?? { state: 'unknown' }])),
    changes: resolution.changes.filter((change) => !refused.has(installationKey(change))),
    unneeded: resolution.unneeded.filter((key) => !copies.some(({ of }) => installationKey(of) === key)),
    copies: new Map(copies.map(({ of, reference }) => [installationKey(of), reference])),
  };
}

function installedDigest({ running, wanted }: Installation): string | undefined {
  return (running ?? wanted)?.digest;
}
