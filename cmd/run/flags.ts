// The flags of `xfam run`. They keep the names that Crossplane's have, so that existing settings carry over.
import { InvalidArgumentError, Option, type Command } from 'commander';
import { MANAGED_LABEL } from '../../apis/metadata.ts';
import { MANAGE_PROVIDERS, type ManageProviders } from '../../pkg/model/state/managers.ts';
import { MIB } from '../../pkg/util/limits.ts';
import { parseQuantity } from '../../pkg/util/quantity.ts';
import type { ClusterFlags } from '../shared/cluster.ts';
import { repeated } from '../shared/options.ts';
import type { RegistryFlags } from '../shared/registry.ts';

export interface RunFlags extends ClusterFlags, RegistryFlags {
  readonly only?: string;
  readonly serviceAccount: string;
  readonly leaderElection: boolean;
  readonly waitForRbac: boolean;
  readonly manageProviders: ManageProviders;
  readonly besideCrossplane: boolean;
  readonly featureGates?: string;
  readonly provider?: readonly string[];
  readonly configuration?: readonly string[];
  readonly function?: readonly string[];
  readonly activation?: readonly string[];
  readonly packageRuntime: string;
  readonly familyAccess: 'write' | 'read';
  readonly maxConcurrentReconciles?: number;
  readonly maxConcurrentPackageEstablishers?: number;
  readonly memoryLimit?: number;
  readonly metricsPort?: number;
  readonly healthProbePort?: number;
  readonly guardPort?: number;
  readonly debug: boolean;
  readonly enableDependencyVersionUpgrades?: boolean;
  readonly enableDependencyVersionDowngrades?: boolean;
}

const NO_COMPOSITION = 'xfam has no composition engine';
const NO_POLLING = 'xfam sees drift through its watches, and never polls';

/** Flags of Crossplane's that are accepted and change nothing, each with the reason that start-up logs. */
export const NEEDLESS_FLAGS: Readonly<Record<string, string>> = {
  '--enable-webhooks [bool]': "xfam always sets up providers' webhooks, and --guard-port turns its own on",
  '--enable-provider-deletion-protection [bool]': 'a deleted Provider always waits for its objects',
  '--enable-deployment-runtime-configs [bool]': 'DeploymentRuntimeConfigs always apply',
  '--enable-custom-to-managed-resource-conversion [bool]': 'revisions own their CRDs directly, with no MRDs between',
  '--enable-signature-verification [bool]': "ImageConfigs' signature policies are always enforced",
  '--enable-usages [bool]': NO_COMPOSITION,
  '--enable-operations [bool]': NO_COMPOSITION,
  '--enable-ssa-claims [bool]': NO_COMPOSITION,
  '--enable-realtime-compositions [bool]': NO_COMPOSITION,
  '--enable-function-response-cache [bool]': NO_COMPOSITION,
  '--enable-pipeline-inspector [bool]': NO_COMPOSITION,
  '--sync-interval <duration>': NO_POLLING,
  '--poll-interval <duration>': NO_POLLING,
  '--provider-clusterrole <name>': 'packages cannot request permissions',
};

function boolean(text: string): boolean {
  if (/^(true|yes|1)$/i.test(text)) return true;
  if (/^(false|no|0|)$/i.test(text)) return false;
  throw new InvalidArgumentError('Write true or false.');
}

function integer(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Write a whole number from ${least} to ${most}.`);
  };
}

function memory(text: string): number {
  if (parseQuantity(text) >= MIB) return parseQuantity(text);
  throw new InvalidArgumentError('Write an amount of memory, such as 512Mi or 2Gi.');
}

/** `--name` or `--name=false`, as Crossplane takes them. */
function toggle(flags: string, description: string): Option {
  return new Option(`${flags} [bool]`, description).preset('true').argParser(boolean);
}

function port(flag: string, pages: string, fallback: number, variable: string): Option {
  const description = `the port of ${pages}, or 0 for none (default: ${fallback})`;
  return new Option(`${flag} <port>`, description).env(variable).argParser(integer(0, 65_535));
}

export function withRunFlags(command: Command): Command {
  const options = [
    new Option('--only <jobs>', 'do only some of the jobs packages,rbac,families'),
    new Option(
      '--manage-providers <which>',
      `the Providers to take from a running Crossplane: those with the label ${MANAGED_LABEL}=true, or all`,
    )
      .choices(MANAGE_PROVIDERS)
      .env('XFAM_MANAGE_PROVIDERS')
      .default('labelled'),
    toggle('--beside-crossplane', 'leave the other packages to Crossplane even while it is stopped').default(false),
    new Option('--provider <image>', 'a provider to install; repeatable').argParser<string[]>(repeated),
    new Option('--configuration <image>', 'a configuration to install; repeatable').argParser<string[]>(repeated),
    new Option('--function <image>').argParser<string[]>(repeated).hideHelp(),
    new Option('--activation <glob>', 'kinds for the default activation policy; repeatable').argParser<string[]>(
      repeated,
    ),
    new Option('--feature-gates <list>', 'gates to turn on and off, as in +A,-B').env('XFAM_FEATURE_GATES'),
    toggle('-l, --leader-election', 'for several replicas: stop working when the Lease cannot be renewed in time')
      .env('LEADER_ELECTION')
      .default(false),
    toggle('--wait-for-rbac', 'another xfam does the rbac job: start a provider only once it has its permissions')
      .env('XFAM_WAIT_FOR_RBAC')
      .default(false),
    new Option('--service-account <name>', "the manager's account, whose pull secrets reach every package")
      .env('POD_SERVICE_ACCOUNT')
      .default('crossplane'),
    new Option('--package-runtime <runtime>', 'Deployment, or External if you run the providers yourself')
      .env('PACKAGE_RUNTIME')
      .default('Deployment'),
    new Option('--family-access <access>', "what a provider may do with its family's other kinds")
      .choices(['write', 'read'])
      .default('write'),
    new Option('--max-concurrent-reconciles <n>', 'at most this many at once in each controller').argParser(
      integer(1, 10_000),
    ),
    new Option(
      '--max-concurrent-package-establishers <n>',
      'at most this many CRD writes at once (default: 10)',
    ).argParser(integer(1, 10_000)),
    new Option(
      '--memory-limit <quantity>',
      "refuse new packages that would not fit in this much memory; the chart sets it to the container's limit",
    )
      .env('XFAM_MEMORY_LIMIT')
      .argParser(memory),
    port('--metrics-port', '/metrics', 8080, 'METRICS_PORT'),
    port('--health-probe-port', '/healthz and /readyz', 8081, 'HEALTH_PROBE_PORT'),
    new Option('--guard-port <port>', "serve the deletion guard's webhook on this port; the chart sets it").argParser(
      integer(1, 65_535),
    ),
    toggle('-d, --debug', 'log more').default(false),
    toggle('--enable-dependency-version-upgrades', '').hideHelp(),
    toggle('--enable-dependency-version-downgrades', '').hideHelp(),
    ...Object.keys(NEEDLESS_FLAGS).map((flags) => new Option(flags).hideHelp()),
  ];
  return options.reduce((result, option) => result.addOption(option), command);
}
