// The real cosign, with keys and offline.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Secret } from '../../apis/builtin.ts';
import { run } from '../support/commands.ts';
import { tool } from '../support/sandbox.ts';
import { secret } from './fixtures.ts';

export type Format = 'tag' | 'bundle';

export interface Signer {
  /** Holds the public key as `cosign.pub`. */
  readonly secret: Secret;
  readonly authority: object;
  sign(image: string, format: Format): Promise<void>;
  attest(image: string, format: Format, type: string): Promise<void>;
}

export async function createSigner(name: string, dir: string): Promise<Signer> {
  const program = await tool('cosign');
  async function cosign(...args: string[]): Promise<void> {
    const { code, stderr } = await run(program, args, { cwd: dir, env: { COSIGN_PASSWORD: '', HOME: dir } });
    if (code !== 0) throw new Error(`cosign ${args.join(' ')}: ${stderr}`);
  }
  mkdirSync(dir, { recursive: true });
  await cosign('generate-key-pair');
  // With a trusted root of its own, cosign does not go looking for the public one.
  writeFileSync(join(dir, 'root.json'), '{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}');
  writeFileSync(join(dir, 'predicate.json'), '{"spdxVersion":"SPDX-2.3"}');

  const offline = (format: Format) => [
    ...'--yes --key cosign.key --use-signing-config=false --tlog-upload=false --trusted-root root.json'.split(' '),
    `--new-bundle-format=${format === 'bundle'}`,
  ];
  return {
    secret: secret(name, 'cosign.pub', readFileSync(join(dir, 'cosign.pub'), 'utf8')),
    authority: { name, key: { secretRef: { name, key: 'cosign.pub' } } },
    sign: (image, format) => cosign('sign', ...offline(format), image),
    attest: (image, format, type) =>
      cosign('attest', ...offline(format), '--type', type, '--predicate', 'predicate.json', image),
  };
}

export function policy(...authorities: readonly object[]): object {
  return { verification: { provider: 'Cosign', cosign: { authorities } } };
}
