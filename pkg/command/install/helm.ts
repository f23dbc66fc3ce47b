// Runs the user's `helm`, so that the chart stays the one source of xfam's manifests.
import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { loadAll } from 'js-yaml';
import { z } from 'zod';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { codeOf, messageOf, UserError } from '../../util/errors.ts';
import { parseYaml } from '../../util/yaml/parse.ts';

const Values = z.record(z.string(), z.unknown());
export type Values = z.infer<typeof Values>;

/** Which cluster Helm talks to, and as whom. */
export interface KubeAccess {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly as?: string;
  readonly asGroup?: readonly string[];
}

export interface HelmTarget extends KubeAccess {
  /** The name of the Helm release. */
  readonly name: string;
  readonly namespace: string;
}

/** The sources of a chart's values. Later ones win. */
export interface ValueSources {
  /** Each is the content of a values file, or an object. */
  readonly files: readonly (Buffer | Values)[];
  /** The arguments of `--set`. */
  readonly sets: readonly string[];
}

export class Helm {
  readonly #target: HelmTarget;
  readonly #majorVersion: number;

  private constructor(target: HelmTarget, majorVersion: number) {
    this.#target = target;
    this.#majorVersion = majorVersion;
  }

  /** Rejects unless Helm 3 or later is on the PATH. */
  static async find(target: HelmTarget): Promise<Helm> {
    const majorVersion = Number(/v(\d+)\./.exec(await runHelm(['version', '--short']))?.[1]);
    if (majorVersion >= 3) return new Helm(target, majorVersion);
    throw new UserError('The helm on the PATH is not Helm 3 or later. Install a newer one.');
  }

  /** The values that the installed Helm release was given. Undefined if there is no such release. */
  async installedValues(): Promise<Values | undefined> {
    try {
      const json = await this.#run(['get', 'values', this.#target.name, '--output=json']);
      return Values.parse(JSON.parse(json) ?? {});
    } catch (error) {
      // Helm exits with 1 for every failure, so only its message tells this one apart.
      if (messageOf(error).includes('release: not found')) return undefined;
      throw error;
    }
  }

  /** The chart's objects. Helm checks the values against the chart's schema, and does not contact the cluster. */
  async render(chart: string, values: ValueSources): Promise<KubeObject[]> {
    const manifests = await this.#runWithValues(() => ['template', this.#target.name, chart], values);
    return (loadAll(manifests) as (KubeObject | null)[]).filter((object) => object !== null);
  }

  /** The sources as one set of values, without the chart's defaults. Helm merges them, in a chart that prints them. */
  async merge(values: ValueSources): Promise<Values> {
    const printingChart = async (folder: string) => {
      const chart = join(folder, 'chart');
      await mkdir(join(chart, 'templates'), { recursive: true });
      await writeFile(join(chart, 'Chart.yaml'), '{ apiVersion: v2, name: values, version: 0.0.0 }');
      await writeFile(join(chart, 'templates', 'values.yaml'), 'values: {{ toJson .Values }}');
      return ['template', chart];
    };
    return z.object({ values: Values }).parse(parseYaml(await this.#runWithValues(printingChart, values))).values;
  }

  /** Installs or upgrades the Helm release, and returns without waiting for its pods. */
  async install(chart: string, values: ValueSources): Promise<void> {
    // Helm 4 applies on the server by default, and then fails on a Deployment that `kubectl scale` has changed.
    const apply = this.#majorVersion >= 4 ? ['--server-side=false'] : [];
    const args = ['upgrade', this.#target.name, chart, '--install', '--create-namespace', '--reset-values', ...apply];
    await this.#runWithValues(() => args, values);
  }

  /** Values may hold passwords, so their files are in a folder that only the user can read. */
  async #runWithValues(command: (folder: string) => string[] | Promise<string[]>, { files, sets }: ValueSources) {
    const folder = await mkdtemp(join(tmpdir(), 'xfam-values-'));
    try {
      const args = [...(await command(folder))];
      for (const [index, file] of files.entries()) {
        const path = join(folder, `values-${index}.yaml`);
        await writeFile(path, Buffer.isBuffer(file) ? file : JSON.stringify(file));
        args.push(`--values=${path}`);
      }
      return await this.#run([...args, ...sets.map((assignment) => `--set=${assignment}`)]);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  #run(args: readonly string[]): Promise<string> {
    const { namespace, kubeconfig, context, as, asGroup = [] } = this.#target;
    const flags = [
      ...Object.entries({ namespace, kubeconfig, 'kube-context': context, 'kube-as-user': as }),
      ...asGroup.map((group) => ['kube-as-group', group]),
    ];
    return runHelm([...args, ...flags.flatMap(([flag, value]) => (value ? `--${flag}=${value}` : []))]);
  }
}

async function runHelm(args: readonly string[]): Promise<string> {
  try {
    return (await promisify(execFile)('helm', args, { maxBuffer: 64 * 1024 * 1024 })).stdout;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') throw new UserError('helm is not on the PATH. Install Helm 3 or later.');
    // Node's own message repeats the command line, where a --set may hold a password.
    const { stderr = '' } = error as { stderr?: string };
    throw new UserError(`helm ${args[0]} failed: ${stderr.replace(/^Error: /m, '').trim() || codeOf(error)}`);
  }
}
