// Finds the programs that a sandbox runs, and installs them once if they are missing.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants } from 'node:fs';
import { mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import type { Environment } from '../../client/kube/connection.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';

/** Each program, and the conda-forge package that holds it. */
const PACKAGES = {
  etcd: 'etcd',
  'kube-apiserver': 'kubernetes-server=1.34',
  'kube-controller-manager': 'kubernetes-server=1.34',
  kubectl: 'kubernetes-client=1.34',
  crane: 'crane',
  helm: 'kubernetes-helm',
  lua: 'lua=5.1',
  cosign: 'cosign',
  prometheus: 'prometheus',
} as const;

export type Tool = keyof typeof PACKAGES;

const INSTALLERS = ['micromamba', 'mamba', 'conda'];

/** Gives the path of each tool: from PATH, else from the cache folder, into which what is missing is installed. */
export async function findTools<T extends Tool>(
  wanted: readonly T[],
  env: Environment,
  progress: (text: string) => void,
  signal?: AbortSignal,
): Promise<Record<T, string>> {
  const cache = join(env['XDG_CACHE_HOME'] || join(env['HOME'] ?? homedir(), '.cache'), 'xfam', 'tools');
  const path = env['PATH']?.split(delimiter).filter(Boolean) ?? [];
  const find = (tool: string) => executable(tool, [...path, join(cache, 'bin')]);

  const missing = wanted.filter((tool) => !find(tool));
  if (missing.length > 0) {
    const installer = INSTALLERS.map((name) => executable(name, path)).find(Boolean);
    if (!installer) throw new UserError(`${listOf(missing)} must be installed first. ${advice(missing)}`);
    progress(`Installing ${listOf(missing)} from conda-forge into ${cache}. This happens once.`);
    await install(installer, missing, cache, { env, signal });
  }
  return Object.fromEntries(wanted.map((tool) => [tool, find(tool)])) as Record<T, string>;
}

function executable(name: string, folders: readonly string[]): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function packagesOf(tools: readonly Tool[]): string[] {
  return [...new Set(tools.map((tool) => PACKAGES[tool]))];
}

function advice(missing: readonly Tool[]): string {
  const packages = packagesOf(missing).join(' ');
  return `Put them on PATH, or put micromamba, mamba or conda there and xfam installs them from conda-forge (${packages}).`;
}

/**
 * Installs tools from conda-forge. Each is linked into `bin` only once it is complete, so an interrupted or concurrent
 * install does no harm.
 */
async function install(
  installer: string,
  tools: readonly Tool[],
  cache: string,
  options: { readonly env: Environment; readonly signal?: AbortSignal },
): Promise<void> {
  await mkdir(join(cache, 'bin'), { recursive: true });
  const folder = await mkdtemp(join(cache, 'conda-'));
  const prefix = join(folder, 'env');
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  const child = spawn(installer, [...args, ...packagesOf(tools)], {
    ...options,
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  await once(child, 'close').catch(() => {});
  if (child.exitCode !== 0 || !tools.every((tool) => isExecutable(join(prefix, 'bin', tool)))) {
    await rm(folder, { recursive: true, force: true });
    throw new UserError(`${installer} could not install ${packagesOf(tools).join(' ')}. Put ${listOf(tools)} on PATH.`);
  }
  for (const tool of tools) {
    await rm(join(cache, 'bin', tool), { force: true });
    await symlink(join(prefix, 'bin', tool), join(cache, 'bin', tool));
  }
}
