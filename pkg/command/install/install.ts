// `xfam install`: checks the cluster and the registry, pushes the image, and installs the chart or exports it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { CLUSTER_ROLES, DEPLOYMENTS, SERVICE_ACCOUNTS } from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf } from '../../../apis/metadata.ts';
import { VERSION } from '../../../apis/version.ts';
import { ifForbidden } from '../../client/kube/errors.ts';
import type { Transport } from '../../client/kube/transport.ts';
import { attempt } from '../../client/oci/artifact.ts';
import type { Image } from '../../client/oci/image.ts';
import { publish } from '../../client/oci/publish.ts';
import { RegistryTarget } from '../../client/oci/push.ts';
import { formatReference, parseReference, versionOf, type Reference } from '../../client/oci/reference.ts';
import type { RegistryClient } from '../../client/oci/registry.ts';
import { Spool } from '../../client/oci/spool.ts';
import { CHART_SELECTOR, INSTANCE_LABEL } from '../../cluster/chart.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { findCrossplane } from '../../model/state/managers.ts';
import { UsageError, UserError, refuse } from '../../util/errors.ts';
import { toYaml } from '../../util/yaml/emit.ts';
import { assertPushAllowed, BASE_IMAGE, buildChart, buildImage, chartFolder, readBaseImages } from './artifacts.ts';
import { checkClashes, checkKubernetesVersion, checkRights } from './checks.ts';
import { inheritFromCrossplane } from './crossplane-values.ts';
import { Helm, type KubeAccess, type Values, type ValueSources } from './helm.ts';

export interface InstallOptions {
  /** The folder of the xfam package, with its chart and its compiled code. */
  readonly root: string;
  readonly registries: RegistryClient;
  readonly access: KubeAccess;
  /** Where to push the image that is built. An upgrade defaults to the installed image's repository. */
  readonly imageRepository?: Reference;
  /** An upgrade defaults to the installed image's base. */
  readonly baseImage?: Reference;
  /** An image that exists, to use instead of building one. */
  readonly readyImage?: Reference;
  /** PEM text of more CAs for the manager to trust. */
  readonly caBundle?: string;
  readonly userValues: ValueSources;
  /** Drops the installed release's values, except its image and its mode. */
  readonly resetValues?: boolean;
  /** Set for `--export`. The chart's repository defaults to the image's, with `-chart` appended. */
  readonly exportTo?: { readonly chartRepository?: Reference; readonly overwrite?: boolean };
  readonly progress: (line: string) => void;
}

export interface InstallPlan {
  readonly helm: Helm;
  readonly isUpgrade: boolean;
  readonly hasCrossplane: boolean;
  /** The repository to push to, or the image that exists. */
  readonly image: Reference;
  /** Both are undefined if the image exists. */
  readonly base: Reference | undefined;
  readonly baseImages: readonly Image[] | undefined;
  readonly chart: Reference;
  /** All values but the image. */
  readonly values: ValueSources;
  readonly leftoverRoles: readonly KubeObject[];
  readonly warnings: readonly string[];
}

const InstalledValues = z.object({
  image: z.object({ repository: z.string().optional(), base: z.string().optional() }).optional(),
  imagePullSecrets: z.array(z.string()).nullish(),
});

/** Runs every check, and changes nothing. Rejects with all the problems that it finds. */
export async function planInstall(cluster: ClusterClient, transport: Transport, options: InstallOptions) {
  const { kube, namespace } = cluster;
  const { registries, exportTo, readyImage, access } = options;
  const [installed] = await kube.metadata(DEPLOYMENTS).list({ namespace, labelSelector: CHART_SELECTOR });
  const releaseName = labelOf(installed, INSTANCE_LABEL) ?? 'xfam';
  const helm = await Helm.find({ ...access, name: releaseName, namespace });
  // With GitOps the values live in Git, and the installed ones may hold a password that must not be printed.
  const stored = exportTo ? undefined : await helm.installedValues();
  const { image: storedImage, besideCrossplane } = stored ?? {};
  const previous = stored && options.resetValues ? { image: storedImage, besideCrossplane } : stored;
  const { values, hasCrossplane, warnings } = await chooseValues(cluster, previous, options);

  const { image, base } = chooseImage(previous, options);
  const { registry, repository } = exportTo?.chartRepository ?? { ...image, repository: `${image.repository}-chart` };
  const chart = { registry, repository, tag: VERSION };

  const { gitVersion } = z
    .object({ gitVersion: z.string() })
    .parse(await transport.json({ method: 'GET', path: '/version' }));
  const version = checkKubernetesVersion(gitVersion);
  const problems = [...version.problems];
  /** Records a check's failure and goes on, so that the user sees all problems at once. */
  const check = <T>(work: Promise<T>) =>
    work.catch((error: unknown) => {
      if (!(error instanceof UserError)) throw error;
      return void problems.push(error.message);
    });

  const [rendered, baseImages, digest] = await Promise.all([
    check(helm.render(chartFolder(options.root), values)),
    base && check(readBaseImages(registries, base)),
    readyImage ? check(resolveDigest(registries, readyImage)) : check(assertPushAllowed(registries, image)),
    exportTo && check(assertPushAllowed(registries, { registry, repository })),
  ]);
  const toApply = exportTo ? undefined : rendered;
  const clashes = toApply && (await checkClashes(cluster, releaseName, toApply));
  problems.push(...(toApply ? await checkRights(cluster, toApply) : []), ...(clashes?.problems ?? []));
  refuse('Nothing was changed, as xfam cannot be installed', problems);
  return {
    helm,
    isUpgrade: previous !== undefined,
    hasCrossplane,
    image: { ...image, digest: digest ?? undefined },
    base,
    baseImages,
    chart,
    values,
    leftoverRoles: clashes?.leftovers ?? [],
    warnings: [...version.warnings, ...warnings],
  } satisfies InstallPlan;
}

/** The image or repository, and the base to build on. An upgrade repeats the choices of the `xfam install` before it. */
function chooseImage(previous: Values | undefined, { readyImage, imageRepository, baseImage }: InstallOptions) {
  if (readyImage) return { image: readyImage, base: undefined };
  const { repository, base } = InstalledValues.parse(previous ?? {}).image ?? {};
  // With no recorded base, someone else built the installed image, and its repository is not ours to push to.
  const image = imageRepository ?? (base && repository && parseReference(repository));
  if (!image) throw new UsageError('Give --image-repository, a repository that you may push to, or a ready --image.');
  return { image, base: baseImage ?? parseReference(base || BASE_IMAGE) };
}

/** In rising precedence: Crossplane's settings, the installed release's values, the CA bundle, and the user's values. */
async function chooseValues({ kube, namespace }: ClusterClient, previous: Values | undefined, options: InstallOptions) {
  const { exportTo, caBundle, userValues } = options;
  const crossplane = (await kube.objects(DEPLOYMENTS).list({ namespace })).find((it) => findCrossplane([it]));
  const accountName = crossplane?.spec?.template.spec?.serviceAccountName ?? '';
  const account = await kube.objects(SERVICE_ACCOUNTS).get(accountName, { namespace }).catch(ifForbidden(undefined));
  const inherited = crossplane && inheritFromCrossplane(crossplane, account);
  const pullSecrets = new Set([
    ...(inherited?.values.imagePullSecrets ?? []),
    ...(InstalledValues.parse(previous ?? {}).imagePullSecrets ?? []),
  ]);
  // Argo CD cannot evaluate `aggregatedRoles: auto`, so an export decides it here.
  const createsUserRoles = exportTo && !crossplane && !(await kube.metadata(CLUSTER_ROLES).get('crossplane-admin'));
  const derived = {
    // An upgrade keeps the mode, as the user may be taking over from Crossplane.
    ...(crossplane && !previous && { besideCrossplane: true }),
    ...(createsUserRoles && { aggregatedRoles: true }),
    ...(pullSecrets.size > 0 && { imagePullSecrets: [...pullSecrets] }),
    ...(caBundle && { registryCaBundle: caBundle }),
  };
  const files = [inherited?.values ?? {}, previous ?? {}, derived, ...userValues.files];
  return { values: { ...userValues, files }, hasCrossplane: Boolean(crossplane), warnings: inherited?.warnings ?? [] };
}

/** A reference that has a digest is not looked up, so the registry need not be reachable from this machine. */
async function resolveDigest(registries: RegistryClient, image: Reference): Promise<string> {
  const resolve = () => registries.repository(image).resolve(versionOf(image));
  const digest = image.digest ?? (await attempt('read', image, resolve));
  if (!digest) throw new UserError(`There is no image at ${formatReference(image)}. Check --image.`);
  return digest;
}

/** Builds and pushes the image, unless it exists. Returns the plan's values with the image pinned to its digest. */
async function pushImage(plan: InstallPlan, { root, registries, progress }: InstallOptions): Promise<ValueSources> {
  const { baseImages, values } = plan;
  const pushed =
    baseImages &&
    (await Spool.during(async (spool) => {
      progress(`Building the image for ${baseImages.map(({ platform }) => platform).join(', ')}`);
      const artifact = await buildImage(root, baseImages, spool);
      // Each content has a tag of its own, so no tag moves and a registry never collects an image that still runs.
      const reference = { ...plan.image, tag: `${VERSION}-${artifact.digest.slice('sha256:'.length).slice(0, 12)}` };
      progress(`Pushing ${formatReference(reference)}`);
      await publish(new RegistryTarget(registries), [{ reference, artifact }], { progress: () => {} });
      return { ...reference, digest: artifact.digest };
    }));
  const { registry, repository, tag = '', digest } = pushed ?? plan.image;
  const image = {
    repository: `${registry}/${repository}`,
    tag,
    digest,
    base: plan.base ? formatReference(plan.base) : '',
  };
  return { ...values, files: [...values.files, { image }] };
}

/** Pushes the image, and installs or upgrades the chart. Does not wait for the pods. */
export async function installChart({ kube }: ClusterClient, plan: InstallPlan, options: InstallOptions): Promise<void> {
  const values = await pushImage(plan, options);
  for (const { metadata } of plan.leftoverRoles) await kube.metadata(CLUSTER_ROLES).delete(metadata.name);
  options.progress('Applying the chart');
  await plan.helm.install(chartFolder(options.root), values);
}

/** Pushes the image and the chart. Returns a values file, with the health checks for Flux and Argo CD as comments. */
export async function exportChart(namespace: string, plan: InstallPlan, options: InstallOptions): Promise<string> {
  const { root, registries, exportTo } = options;
  const values = await plan.helm.merge(await pushImage(plan, options));
  await Spool.during(async (spool) => {
    const chart = { reference: plan.chart, artifact: await buildChart(root, spool) };
    await publish(new RegistryTarget(registries), [chart], { overwrite: exportTo?.overwrite, progress: () => {} });
  });
  const asComment = (example: string) =>
    readFileSync(join(root, 'examples', example), 'utf8')
      .trimEnd()
      .replace(/^/gm, '# ')
      .replace(/ +$/gm, '');
  const { registry, repository } = plan.chart;
  return [
    `# Values for the chart oci://${registry}/${repository}, version ${VERSION}, in the namespace ${namespace}.`,
    toYaml(values),
    `${asComment('flux/health-checks.yaml')}\n`,
    asComment('argocd/argocd-cm.yaml'),
  ].join('\n');
}
