// What every step of planning works from.
import type { Manager } from '../cluster/manager.ts';
import type { FamilyAccess } from '../rbac/family.ts';
import { identities, type Identities } from '../solver/identity.ts';
import type { PackageSource } from '../xpkg/source.ts';
import type { Cluster } from './cluster.ts';
import { ofKind, type Declared } from './kinds.ts';

/** How the manager is run, as far as that changes what it does. */
export interface Behaviour {
  readonly namespace: string;
  readonly familyAccess: FamilyAccess;
  readonly gates: {
    readonly ActivationRules: boolean;
    readonly DependencyPruning: boolean;
    readonly DependencyUpgrades: boolean;
    readonly KindPruning: boolean;
  };
}

export interface Scene extends Behaviour {
  readonly cluster: Cluster;
  /** The cluster's objects once the files are applied, by `idOf`. Packages that are to go are still among them. */
  readonly objects: ReadonlyMap<string, Declared>;
  /** Follows the ImageConfigs among `objects`. */
  readonly source: PackageSource;
  readonly identities: Identities;
  /** Whether to try CRDs on the API server. */
  readonly serverDryRun: boolean;
}

export function isCrossplane({ cluster }: Pick<Scene, 'cluster'>): boolean {
  return cluster.manager === 'crossplane';
}

/** To Crossplane, a package is the text of its repository: it knows no aliases, and a rewrite implies none. */
export function identitiesIn(objects: ReadonlyMap<string, Declared>, manager: Manager): Identities {
  if (manager === 'crossplane') return identities([], []);
  return identities(ofKind(objects.values(), 'PackageAlias'), ofKind(objects.values(), 'ImageConfig'));
}
