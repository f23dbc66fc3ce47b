// The resolved set as manifests that install the same content in any cluster.
import { stringify } from 'yaml';
import { apiVersionOf } from '../../apis/kubernetes.ts';
import { annotationOf, APPLY_SET_LABEL, DIGEST, MEMBER_LABEL } from '../../apis/marks.ts';
import { revisionName } from '../../apis/names.ts';
import { CONFIGURATIONS, PROVIDERS, type Package } from '../../apis/package.ts';
import type { Manifest } from '../manifests/objects.ts';
import { closure } from '../util/collections.ts';
import { UserError } from '../util/errors.ts';
import { sameJson } from '../util/hash.ts';
import { pullSecretsOf, type Course } from './course.ts';
import { dependenciesOf } from './dependencies.ts';
import type { Forecast } from './forecast.ts';
import { idOf, isPackage, type Declared } from './kinds.ts';
import { isCrossplane, type Scene } from './scene.ts';

/**
 * The files' settings as they are, then `roots` and all that they depend on, as `tag@digest`. A family becomes its
 * Providers, since it would choose a version anew.
 */
export async function pinned(
  manifests: readonly Manifest<Declared>[],
  roots: readonly string[],
  { courses, resolution }: Forecast,
  scene: Scene,
): Promise<string> {
  const keys = closure(roots, (key) => dependenciesOf(key, resolution));
  const given = new Map(manifests.map(({ object }) => [idOf(object), object.metadata]));
  const settings = manifests.filter(({ object }) => !isPackage(object) && object.kind !== 'ProviderFamily');
  const packages = await Promise.all(
    courses
      .filter(({ key }) => keys.has(key))
      .map(async (course) => {
        const { name, labels = {}, annotations } = given.get(course.key) ?? { name: course.pkg.metadata.name };
        const own = Object.entries(labels).filter(([key]) => key !== APPLY_SET_LABEL && key !== MEMBER_LABEL);
        const metadata = { name, labels: own.length > 0 ? Object.fromEntries(own) : undefined, annotations };
        const reference = `${course.pkg.spec.package.replace(/@.*/, '')}@${await digestOf(course, scene)}`;
        // Crossplane cannot tell that a digest meets a constraint, and the set is complete without its help.
        const spec = {
          package: reference,
          ...chosenSettings(course.pkg),
          ...(isCrossplane(scene) && { skipDependencyResolution: true }),
        };
        return { apiVersion: apiVersionOf(PROVIDERS), kind: course.pkg.kind, metadata, spec };
      }),
  );
  // In YAML 1.1, text such as `no` is quoted, as Kubernetes needs it.
  const options = { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false } as const;
  return [...settings.map(({ written }) => written), ...packages]
    .map((object) => stringify(object, options))
    .join('---\n');
}

async function digestOf({ key, pkg, content, serving, problem }: Course, { source }: Scene): Promise<string> {
  if (problem && problem.reason !== 'UpgradeHeld') throw new UserError(`${key} cannot be pinned: ${problem.message}`);
  const known = content?.digest ?? annotationOf(serving, DIGEST);
  if (known) return known;
  // Crossplane keeps only the start of a digest, in its revision's name.
  const digest = await source.resolve(pkg.spec.package, { pullSecrets: pullSecretsOf(pkg) });
  if (digest && revisionName(pkg.metadata.name, digest) === serving?.metadata.name) return digest;
  throw new UserError(
    `${key} cannot be pinned: ${pkg.spec.package} is no longer the image that runs. Name its digest.`,
  );
}

/** Those that differ from the defaults. */
function chosenSettings(pkg: Package): Record<string, unknown> {
  const bare = (pkg.kind === 'Provider' ? PROVIDERS : CONFIGURATIONS).parse({
    ...pkg,
    spec: { package: pkg.spec.package },
  });
  const defaults = new Map<string, unknown>(Object.entries(bare.spec));
  return Object.fromEntries(Object.entries(pkg.spec).filter(([field, value]) => !sameJson(value, defaults.get(field))));
}
