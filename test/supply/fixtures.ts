// Cluster objects that a source reads, without a cluster.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Secret } from '../../apis/builtin.ts';
import { ImageConfig } from '../../apis/image-config.ts';
import { createSource, type SourceOptions } from '../../pkg/cluster/source.ts';
import type { PackageSource } from '../../pkg/format/xpkg/content.ts';

export function imageConfig(name: string, prefix: string, spec: object): ImageConfig {
  const type = { apiVersion: 'pkg.crossplane.io/v1beta1', kind: 'ImageConfig' };
  return ImageConfig.parse({ ...type, metadata: { name }, spec: { matchImages: [{ prefix }], ...spec } });
}

export function secret(name: string, key: string, value: string | object): Secret {
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name },
    data: { [key]: Buffer.from(text).toString('base64') },
  };
}

export function pullSecret(name: string, host: string, login: string): Secret {
  return secret(name, '.dockerconfigjson', { auths: { [host]: { auth: Buffer.from(login).toString('base64') } } });
}

export interface Surroundings extends Partial<SourceOptions> {
  readonly configs?: readonly ImageConfig[];
  readonly secrets?: readonly Secret[];
  readonly accountSecrets?: readonly string[];
}

export function sourceWith({
  configs = [],
  secrets = [],
  accountSecrets = [],
  ...options
}: Surroundings = {}): PackageSource {
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'crossplane' } };
  return createSource({
    settings: {
      imageConfigs: () => configs,
      secret: async (name) => secrets.find(({ metadata }) => metadata.name === name),
      account: async () => ({ ...account, imagePullSecrets: accountSecrets.map((name) => ({ name })) }),
    },
    ...options,
  });
}

/** Call it in `describe`. Gives a function that makes folders, which go when the suite ends. */
export function temporaryFolders(): () => string {
  const made: string[] = [];
  after(() => made.forEach((folder) => rmSync(folder, { recursive: true, force: true })));
  return () => {
    const folder = mkdtempSync(join(tmpdir(), 'xfam-test-'));
    made.push(folder);
    return folder;
  };
}

/** Skips the test or suite when a program is not installed. In CI, that is a failure. */
export function needs(context: Mocha.Context, program: string, debianPackage = program): void {
  if (spawnSync('sh', ['-c', 'command -v "$0"', program]).status === 0) return;
  const note = `${program} is not on the PATH; on Debian, install ${debianPackage}`;
  if (process.env['CI']) throw new Error(note);
  console.error(`    skipped: ${note}`);
  context.skip();
}
