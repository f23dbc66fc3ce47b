// Providers that install the same package, or the same family's config provider from two publishers.
import { isDeleting, ownersOf, referenceTo } from '../../apis/kubernetes.ts';
import { annotationOf, FAMILY_LABEL, labelOf } from '../../apis/marks.ts';
import { dependencyName } from '../../apis/names.ts';
import { keyOf, type Package } from '../../apis/package.ts';
import { isActive } from '../../apis/revision.ts';
import { claimsOn } from '../cluster/deployers.ts';
import { currentRevision, heirless, isProtected, type Scene } from '../cluster/scene.ts';
import { sourceOf, tryParseReference } from '../oci/reference.ts';
import { identities } from '../solver/identity.ts';
import { isAutomatic } from '../solver/installations.ts';
import { groupBy } from '../util/collections.ts';
import { listOf } from '../util/text.ts';
import type { Finding, Repair } from './finding.ts';

export function duplicateFindings(scene: Scene): Finding[] {
  const known = identities(scene.aliases, scene.imageConfigs);
  const providers = scene.packages.filter((pkg) => pkg.kind === 'Provider' && !isDeleting(pkg));
  const familyOf = (pkg: Package) => labelOf(currentRevision(scene, pkg), FAMILY_LABEL);
  // A config provider's repository bears the name of its family.
  const isConfig = (pkg: Package) => sourceOf(pkg.spec.package).split('/').at(-1) === familyOf(pkg);
  const same = [...groupBy(providers, ({ spec }) => known.of(spec.package)).values()];
  const distinct = same.flatMap((twins) => twins.find(isConfig) ?? []);
  return [
    ...same.filter((twins) => twins.length > 1).map((twins) => samePackage(scene, twins, twins.some(isConfig))),
    ...[...groupBy(distinct, familyOf)].flatMap(([family = '', rivals]) =>
      rivals.length > 1 ? [twoPublishers(family, rivals)] : [],
    ),
  ];
}

function samePackage(scene: Scene, twins: readonly Package[], isConfig: boolean): Finding {
  const common = {
    code: isConfig ? 'DuplicateConfigProvider' : 'DuplicatePackage',
    severity: 'problem',
    summary: `${namesOf(twins)} install the same ${isConfig ? 'config provider' : 'package'}.`,
  } as const;
  const extra = twins.find(cameAsDependency);
  const keeper = twins.find((pkg) => extra && pkg !== extra && canReplace(pkg, extra));
  const repair = extra && keeper && handOver(scene, extra, keeper);
  if (!extra || !keeper || !repair) {
    const spare = twins.findLast((pkg) => heirless(scene, pkg.metadata.name).length === 0);
    const remedy = spare
      ? `Keep one. Deleting ${spare.metadata.name} loses nothing: it is the last owner of no CRD.`
      : 'Keep one. Each is the last owner of some CRD, so stage the one to keep as Manual before you delete the other.';
    return { ...common, cause: 'Each was declared, and only one can control its CRDs.', remedy };
  }
  const staged = !scene.revisionsOf(keyOf(keeper)).some(isActive);
  return {
    ...common,
    cause: `${extra.metadata.name} was installed as a dependency, before ${keeper.metadata.name} was in the Lock.`,
    remedy: `Make ${keeper.metadata.name}${staged ? ', which stays staged,' : ''} an owner of the CRDs, then delete ${extra.metadata.name}.`,
    repair,
  };
}

/** Crossplane marks a dependency by nothing but its name. */
function cameAsDependency(pkg: Package): boolean {
  const named = pkg.metadata.name === dependencyName(tryParseReference(pkg.spec.package)?.repository ?? '');
  const applied = annotationOf(pkg, 'kubectl.kubernetes.io/last-applied-configuration') !== undefined;
  return isAutomatic(pkg) || (named && !applied && claimsOn(pkg).length === 0);
}

/** Crossplane knows no aliases: it would install the dependency again under its own spelling. */
function canReplace(keeper: Package, extra: Package): boolean {
  return isProtected(extra) || sourceOf(keeper.spec.package) === sourceOf(extra.spec.package);
}

function handOver(scene: Scene, extra: Package, keeper: Package): Repair | undefined {
  const revision = currentRevision(scene, keeper);
  if (!revision || isDeleting(revision)) return undefined;
  const patches = heirless(scene, extra.metadata.name).flatMap((crd) =>
    // Where an MRD owns the CRD, the package's place is on the MRD.
    scene
      .keepersOf(crd)
      .slice(-1)
      .map((object) => {
        const others = ownersOf(object).filter(({ uid }) => uid !== keeper.metadata.uid);
        return {
          object,
          patch: { metadata: { ownerReferences: [...others, referenceTo(keeper, false), referenceTo(revision)] } },
        };
      }),
  );
  return { patches, deleteProvider: extra.metadata.name };
}

function twoPublishers(family: string, rivals: readonly Package[]): Finding {
  return {
    code: 'DuplicateConfigProvider',
    severity: 'problem',
    summary: `${namesOf(rivals)} are each a config provider of ${family}.`,
    cause: `Services depend on ${listOf(rivals.map(({ spec }) => sourceOf(spec.package)))}, and only one of those can control the ProviderConfig CRDs.`,
    remedy: 'Take all services from one publisher. Under xfam, a PackageAlias can declare the two to be one.',
  };
}

function namesOf(packages: readonly Package[]): string {
  return listOf(packages.map(({ metadata }) => metadata.name));
}
