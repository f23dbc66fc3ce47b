import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { Command, Option } from 'commander';
import { MANAGED_LABEL } from '../apis/metadata.ts';
import { VERSION } from '../apis/version.ts';
import { certificatesIn } from '../pkg/client/net/trust.ts';
import { formatReference, hasRegistry, parseReference, type Reference } from '../pkg/client/oci/reference.ts';
import { BASE_IMAGE } from '../pkg/command/install/artifacts.ts';
import { findPackageRoot } from '../pkg/command/install/image-files.ts';
import { exportChart, installChart, planInstall, type InstallOptions } from '../pkg/command/install/install.ts';
import { waitForManager } from '../pkg/command/install/wait.ts';
import { durationOf } from '../pkg/util/duration.ts';
import { codeOf, UsageError } from '../pkg/util/errors.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { repeated, withExamples, yesOption } from './shared/options.ts';
import { openRegistry, withRegistryFlags, type RegistryFlags } from './shared/registry.ts';
import { confirm, print, progress } from './shared/terminal.ts';

interface InstallFlags extends ClusterFlags, RegistryFlags {
  readonly imageRepository?: string;
  readonly baseImage?: string;
  readonly image?: string;
  readonly values?: readonly string[];
  readonly set?: readonly string[];
  readonly resetValues?: boolean;
  readonly export?: boolean;
  readonly chartRepository?: string;
  readonly overwrite?: boolean;
  readonly timeout: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function installCommand(): Command {
  const command = new Command('install')
    .description(
      "Build xfam's image, push it, and install or upgrade the chart, beside Crossplane if the cluster has it. " +
        'Needs helm, and no Docker.',
    )
    .option('--image-repository <repository>', 'where to push the image (default: the repository used before)')
    .option('--base-image <image>', `the Node.js image to build on (default: the one used before, or ${BASE_IMAGE})`)
    .addOption(
      new Option('--image <image>', 'an image to use instead of building one').conflicts([
        'imageRepository',
        'baseImage',
      ]),
    )
    .option('-f, --values <file>', "a file of the chart's values, or - for standard input; may be repeated", repeated)
    .option('--set <key=value>', 'a value of the chart, as Helm takes it; may be repeated', repeated)
    .option('--reset-values', 'drop the values that were given before, except the image and besideCrossplane')
    .option('--export', 'for GitOps: push the image and the chart, print the values, and install nothing')
    .option('--chart-repository <repository>', "where --export pushes the chart (default: the image's, plus -chart)")
    .option('--overwrite', 'let --export replace a different chart of the same version')
    .option('--timeout <duration>', 'how long to wait for the manager', '5m')
    .option('--dry-run', 'only run the checks')
    .addOption(yesOption())
    .action(install);
  return withExamples(withRegistryFlags(withClusterFlags(command, "Crossplane's, or crossplane-system")), {
    'Install xfam, or upgrade it': 'xfam install --image-repository registry.example.com/platform/xfam',
    'Change one value, and keep the others': 'xfam install --set replicas=2',
    'Prepare it for Flux or Argo CD':
      'xfam install --image-repository registry.example.com/xfam --export > values.yaml',
  });
}

async function install(flags: InstallFlags): Promise<void> {
  const timeoutMs = durationOf('--timeout', flags.timeout);
  const options = await readOptions(flags);
  await withCluster(flags, async (cluster, transport) => {
    const { kube, namespace } = cluster;
    const plan = await planInstall(cluster, transport, options);
    for (const warning of plan.warnings) progress(`warning: ${warning}`);
    const place = `in the namespace ${namespace} of ${kube.server}${plan.hasCrossplane ? ", which is Crossplane's" : ''}`;
    const action = flags.export ? 'exported for use' : plan.isUpgrade ? 'upgraded' : 'installed';
    progress(`All checks passed. xfam ${VERSION} will be ${action} ${place}.`);
    progress(`${plan.baseImages ? 'Its image will be pushed to' : 'Its image is'} ${formatReference(plan.image)}.`);
    if (flags.dryRun) return print('Nothing was changed.');
    if (flags.export) return print(await exportChart(namespace, plan, options));

    await confirm('Go on?', flags);
    await installChart(cluster, plan, options);
    await waitForManager(cluster, transport, { timeoutMs, progress });
    print(`xfam ${VERSION} runs in ${namespace}. To see the packages: xfam status`);
    if (plan.hasCrossplane && !plan.isUpgrade)
      print(`To hand a Provider and its family over: kubectl label provider.pkg NAME ${MANAGED_LABEL}=true`);
  });
}

async function readOptions(flags: InstallFlags): Promise<InstallOptions> {
  const { caBundlePath, overwrite } = flags;
  if (!flags.export && (flags.chartRepository || overwrite))
    throw new UsageError('--chart-repository and --overwrite need --export.');
  const chartRepository = parseRepository('--chart-repository', flags.chartRepository);
  return {
    root: findPackageRoot(),
    registries: await openRegistry(flags),
    access: flags,
    imageRepository: parseRepository('--image-repository', flags.imageRepository),
    baseImage: flags.baseImage === undefined ? undefined : parseReference(flags.baseImage),
    readyImage: flags.image === undefined ? undefined : parseReference(flags.image),
    // The file may also hold a private key, which must not reach a ConfigMap.
    caBundle: caBundlePath && `${certificatesIn(await readFile(caBundlePath, 'utf8')).join('\n')}\n`,
    userValues: { files: await Promise.all((flags.values ?? []).map(readValuesFile)), sets: flags.set ?? [] },
    resetValues: flags.resetValues,
    exportTo: flags.export ? { chartRepository, overwrite } : undefined,
    progress,
  };
}

/** The registry must be named, so that a slip never pushes to Docker Hub. */
function parseRepository(flag: string, text: string | undefined): Reference | undefined {
  if (text === undefined) return undefined;
  const reference = parseReference(text);
  if (hasRegistry(text) && !reference.tag && !reference.digest) return reference;
  throw new UsageError(`${flag} takes a registry and a path with no tag, such as registry.example.com/xfam.`);
}

/** Helm runs more than once, so a pipe is read here, once. */
function readValuesFile(path: string): Promise<Buffer> {
  return (path === '-' ? buffer(process.stdin) : readFile(path)).catch((error: unknown) => {
    throw new UsageError(`--values: cannot read ${path} (${codeOf(error)}).`);
  });
}
