// Turns the flags of `xfam run` into the manager's settings. A wrong one stops start-up before anything is sent.
import { Option } from 'commander';
import { packageReferenceProblem } from '../../apis/package.ts';
import { parseReference, sourceOf } from '../../pkg/client/oci/reference.ts';
import { parseGates, type Gates } from '../../pkg/controller/gates.ts';
import type { Seeds } from '../../pkg/controller/manager/seed.ts';
import { JOBS, type Job } from '../../pkg/model/state/managers.ts';
import { messageOf, UsageError } from '../../pkg/util/errors.ts';
import { NEEDLESS_FLAGS, type RunFlags } from './flags.ts';

export interface RunSettings {
  readonly jobs: readonly Job[];
  readonly gates: Gates;
  readonly seeds: Seeds;
  readonly externalRuntime: boolean;
  /** In bytes. Undefined if nothing limits the process. */
  readonly memoryLimit: number | undefined;
  /** Warnings about flags that have no effect. */
  readonly notes: readonly string[];
}

export function parseRunSettings(flags: RunFlags): RunSettings {
  if (flags.namespace !== undefined && !/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(flags.namespace)) {
    throw new UsageError(`--namespace: "${flags.namespace}" is not a valid name for a namespace.`);
  }
  const jobs = parseJobs(flags.only);
  return {
    jobs,
    gates: resolveGates(flags),
    seeds: parseSeeds(flags, jobs),
    externalRuntime: parseProviderRuntime(flags.packageRuntime) === 'External',
    memoryLimit: flags.memoryLimit,
    notes: warnAboutNeedlessFlags(flags),
  };
}

function parseJobs(only: string | undefined): Job[] {
  const asked = only?.split(',').map((job) => job.trim()) ?? JOBS;
  const unknown = asked.find((name) => !JOBS.some((job) => job === name));
  if (unknown !== undefined)
    throw new UsageError(`--only: there is no job "${unknown}". Choose from ${JOBS.join(',')}.`);
  return JOBS.filter((job) => asked.includes(job));
}

/** Combines `--feature-gates` with Crossplane's two flags that stand for the gate `DependencyUpgrades`. */
function resolveGates(flags: RunFlags): Gates {
  const entries = flags.featureGates?.trim() ? flags.featureGates.split(',').map((entry) => entry.trim()) : [];
  const enabled = flags.enableDependencyVersionDowngrades || flags.enableDependencyVersionUpgrades;
  if (enabled === undefined) return parseGates(entries.join(','));
  const [entry, opposite] = (enabled ? ['+', '-'] : ['-', '+']).map((sign) => `${sign}DependencyUpgrades`);
  if (entries.some((other) => other === opposite))
    throw new UsageError(`An --enable-… flag means ${entry}, but the feature gates say ${opposite}. Remove one.`);
  return parseGates([...entries.filter((other) => other !== entry), entry].join(','));
}

function parseSeeds(flags: RunFlags, jobs: readonly Job[]): Seeds {
  const { provider: providers = [], configuration: configurations = [], activation: activations = [] } = flags;
  if (flags.function) throw new UsageError('--function: xfam installs no Functions, as it has no composition engine.');
  if (!jobs.includes('packages') && providers.length + configurations.length + activations.length > 0) {
    throw new UsageError('--provider, --configuration and --activation need the job packages. Add it to --only.');
  }
  checkReferences('--provider', providers);
  checkReferences('--configuration', configurations);
  return { providers, configurations, activations };
}

function checkReferences(flag: string, references: readonly string[]): void {
  for (const reference of references) {
    const problem = packageReferenceProblem(reference);
    if (problem) throw new UsageError(`${flag}: "${reference}" ${problem}.`);
    try {
      parseReference(reference);
    } catch (error) {
      throw new UsageError(`${flag}: ${messageOf(error)}`);
    }
    const other = references.find((other) => other !== reference && sourceOf(other) === sourceOf(reference));
    if (other) throw new UsageError(`${flag}: ${reference} and ${other} are versions of one package. Choose one.`);
  }
}

/** Reads `External`, or `Provider=External;Function=Deployment`. */
function parseProviderRuntime(text: string): string {
  const parts = text.split(';').map((part) => /^(?:(Provider|Function)=)?(Deployment|External)$/.exec(part.trim()));
  if (parts.includes(null)) {
    throw new UsageError(`--package-runtime: write Deployment, External or Provider=External, not "${text}".`);
  }
  const chosen = parts.find((part) => part?.[1] === 'Provider') ?? parts.find((part) => part?.[1] === undefined);
  return chosen?.[2] ?? 'Deployment';
}

function warnAboutNeedlessFlags(flags: RunFlags): string[] {
  return Object.entries(NEEDLESS_FLAGS).flatMap(([spelling, reason]) => {
    const option = new Option(spelling);
    return option.attributeName() in flags ? [`${option.long} has no effect: ${reason}.`] : [];
  });
}
