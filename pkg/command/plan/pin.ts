// Writes the resolved packages as manifests that install the same content in any cluster.
import { apiVersionOf, idOf } from '../../../apis/kubernetes.ts';
import { annotationOf, APPLY_SET_LABEL, DIGEST, MANAGED_LABEL, MEMBER_LABEL } from '../../../apis/metadata.ts';
import { revisionName } from '../../../apis/names.ts';
import { isPackage, PACKAGE_KINDS } from '../../../apis/package-kinds.ts';
import { PROVIDERS, pullSecretNames, type Package } from '../../../apis/package.ts';
import type { Declared } from '../../format/manifests/kinds.ts';
import type { Manifest } from '../../format/manifests/objects.ts';
import { managedLabel } from '../../model/sharing/selection.ts';
import { directDependencyKeys } from '../../model/solver/resolution.ts';
import { closure } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';
import { toYamlStream } from '../../util/yaml/emit.ts';
import type { PlanContext } from './context.ts';
import type { Forecast } from './forecast.ts';
import type { PackagePlan } from './package-plan.ts';

/**
 * Renders the files' settings unchanged, then the packages `roots` and their dependencies at `tag@digest`. A
 * ProviderFamily is replaced by its member Providers, because a family would choose its version again.
 */
export async function renderPinnedManifests(
  manifests: readonly Manifest<Declared>[],
  roots: readonly string[],
  { plans, resolution }: Forecast,
  context: PlanContext,
): Promise<string> {
  const keys = closure(roots, (key) => directDependencyKeys(key, resolution));
  const given = new Map(manifests.map(({ object }) => [idOf(object), object.metadata]));
  const settings = manifests.filter(({ object }) => !isPackage(object) && object.kind !== 'ProviderFamily');
  const packages = await Promise.all(
    plans
      .filter(({ key }) => keys.has(key))
      .map(async (plan) => {
        const { name, labels = {}, annotations } = given.get(plan.key) ?? { name: plan.pkg.metadata.name };
        // A ProviderFamily's label, or one that was set with kubectl, has to reach the next cluster too.
        const managed =
          managedLabel(plan.key, context.state) ?? (context.state.isHandedOver(plan.key) ? 'true' : undefined);
        const own = Object.entries({ ...(managed && { [MANAGED_LABEL]: managed }), ...labels }).filter(
          ([key]) => key !== APPLY_SET_LABEL && key !== MEMBER_LABEL,
        );
        const metadata = { name, labels: own.length > 0 ? Object.fromEntries(own) : undefined, annotations };
        const reference = `${plan.pkg.spec.package.replace(/@.*/, '')}@${await resolvePinnedDigest(plan, context)}`;
        // Crossplane cannot tell that a digest meets a constraint, and the set is complete without its help.
        const spec = {
          package: reference,
          ...nonDefaultSettings(plan.pkg),
          ...(context.state.managerOf(plan.key) === 'crossplane' &&
            plan.pkg.kind !== 'Function' && { skipDependencyResolution: true }),
        };
        return { apiVersion: apiVersionOf(PROVIDERS), kind: plan.pkg.kind, metadata, spec };
      }),
  );
  return toYamlStream([...settings.map(({ written }) => written), ...packages]);
}

/** The digest that the package runs after the plan. Throws if the package has a problem or its tag has moved. */
async function resolvePinnedDigest(
  { key, pkg, pending, committed, problem }: PackagePlan,
  { source }: PlanContext,
): Promise<string> {
  if (problem && problem.reason !== 'UpgradeHeld') throw new UserError(`${key} cannot be pinned: ${problem.message}`);
  const known = pending?.content.digest ?? annotationOf(committed, DIGEST);
  if (known) return known;
  // Crossplane keeps only the start of a digest, in its revision's name.
  const digest = await source.resolve(pkg.spec.package, { pullSecrets: pullSecretNames(pkg) });
  if (digest && revisionName(pkg.metadata.name, digest) === committed?.metadata.name) return digest;
  throw new UserError(
    `${key} cannot be pinned: ${pkg.spec.package} is no longer the image that runs. Name its digest.`,
  );
}

/** The fields of a package's spec that differ from their defaults. */
export function nonDefaultSettings(pkg: Package): Record<string, unknown> {
  const bare = PACKAGE_KINDS[pkg.kind].packages.parse({
    ...pkg,
    spec: { package: pkg.spec.package },
  });
  const defaults = new Map<string, unknown>(Object.entries(bare.spec));
  return Object.fromEntries(Object.entries(pkg.spec).filter(([field, value]) => !sameJson(value, defaults.get(field))));
}
