// `xfam diff` as a user runs it: against a registry, with no cluster.
import { join } from 'node:path';
import { expect } from 'chai';
import type { PackageDiff } from '../../pkg/diff/compare.ts';
import { startRegistry, type Registry } from '../family/support.ts';
import { xfam } from '../support/commands.ts';
import { pushImage } from '../support/images.ts';
import { crd } from '../support/packages.ts';
import { schemaWith } from './manifests.ts';

describe('xfam diff', () => {
  let registry: Registry;
  const reference = (tag: string) => `${registry.host}/acme/db:${tag}`;
  const run = (...args: string[]) =>
    xfam(['diff', ...args], { env: { KUBECONFIG: '/nonexistent', XFAM_CACHE_DIR: join(registry.dir, 'cache') } });
  const diff = (...args: string[]) => run(reference('v1'), ...args);
  let digest: string;

  before(async () => {
    registry = await startRegistry();
    const publish = (tag: string, needs: string, ...crds: object[]) => {
      const spec = { dependsOn: [{ provider: `${registry.host}/acme/config`, version: needs }] };
      const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: 'db' }, spec };
      return pushImage(reference(tag), [meta, ...crds]);
    };
    const first = [crd('dbs.acme.io', { schema: schemaWith('size', 'zone') }), crd('logs.acme.io')];
    const moved = crd('dbs.acme.io', { versions: ['v1', 'v2'], schema: schemaWith('zone', 'tier') });
    await Promise.all([publish('v1', '>=v1.0.0', ...first), publish('rebuilt', '>=v1.0.0', ...first)]);
    digest = await publish('v2', '>=v2.0.0', moved, crd('backups.acme.io'));
  });
  after(() => registry.stop());

  it('sums up CRDs, dependencies, rollback and breaking changes', async () => {
    const { code, stdout } = await diff('v2');
    expect(code).to.equal(0);
    expect(stdout)
      .to.include('CRDs: 2 to 2 (1 added, 1 changed, 1 removed)')
      .and.include('acme/config: >=v1.0.0 to >=v2.0.0')
      .and.include('Rollback: only after a storage migration')
      .and.include('Removed:\n  logs.acme.io')
      .and.match(/Breaking.*:\n {2}dbs\.acme\.io: spec\.size is removed/)
      .and.not.include('spec.tier');
  });

  it('lists harmless changes too with --detail, and takes a digest for a version', async () => {
    expect((await diff(digest, '--detail')).stdout)
      .to.include('+ backups.acme.io')
      .and.match(/harmless +spec\.tier/);
  });

  it('tells a pipeline a difference from a rebuild, and both from a failure', async () => {
    const [changed, rebuilt, missing] = await Promise.all([
      diff(reference('v2'), '--exit-code', '-o', 'json'),
      diff('rebuilt', '--exit-code'),
      diff('v9', '--exit-code'),
    ]);
    expect([changed.code, rebuilt.code, missing.code]).to.deep.equal([3, 0, 1]);
    const { objects, reversible, to }: PackageDiff = JSON.parse(changed.stdout);
    expect([reversible, to.digest]).to.deep.equal([false, digest]);
    expect(objects.map(({ change }) => change)).to.deep.equal(['added', 'changed', 'removed']);
    expect(rebuilt.stdout).to.include('The two install and need the same things.');
    expect(missing.stderr).to.match(/^error: .*db:v9.*not found.*\n$/);
  });

  it('takes a reference without a registry for wrong usage', async () => {
    const { code, stderr } = await run('db:v1', 'v2');
    expect(code).to.equal(2);
    expect(stderr).to.match(/^error: db:v1 .*\n$/);
  });
});
