// `xfam diff` as a user runs it: against a registry, with no cluster.
import { join } from 'node:path';
import { expect } from 'chai';
import type { PackageDiff } from '../../pkg/authoring/diff/compare.ts';
import { family, startRegistry, writeFiles, type Registry } from '../authoring/support.ts';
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

  const filesOf = (name: string, kind: string, ...objects: object[]) => {
    const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind, metadata: { name: 'db' } };
    const stream = objects.map((object) => JSON.stringify(object)).join('\n---\n');
    return writeFiles(join(registry.dir, name), { 'crossplane.yaml': JSON.stringify(meta), 'apis.yaml': stream });
  };
  async function changesOf(...args: string[]): Promise<string[]> {
    const { stdout, stderr } = await run(...args, '-o', 'json');
    expect(stdout, stderr).not.to.equal('');
    const { objects }: PackageDiff = JSON.parse(stdout);
    return objects.flatMap(({ changes = [] }) => changes.map((it) => `${it.impact}: ${it.description}`));
  }

  it('takes a folder, a file and a layout, and tells a webhook that comes or goes', async () => {
    const dbs = crd('dbs.acme.io', { versions: ['v1', 'v2'], schema: schemaWith('size') });
    const folder = await filesOf('provider', 'Provider', dbs);
    const [file, layout] = [join(registry.dir, 'db.xpkg'), join(registry.dir, 'layout')];
    await family(['build', '-f', folder, '--no-runtime', '--conversion-webhook', '--xpkg', file]);
    await family(['build', '-f', folder, '--no-runtime', '--to', reference('v3'), '--layout', layout]);
    expect(await changesOf(file, folder)).to.deep.equal(['breaking: the conversion webhook is removed']);
    expect(await changesOf(layout, file)).to.deep.equal(['notable: a conversion webhook is added']);
    expect((await run(file, folder, '--conversion-webhook', '--exit-code')).code).to.equal(0);
    expect(await changesOf(reference('v1'), `${layout}:v3`)).to.include('breaking: spec.zone is removed');
  });

  it("compares the schemas of XRDs and of a Function's inputs", async () => {
    const xrd = (field: string, claimNames?: object) => ({
      apiVersion: 'apiextensions.crossplane.io/v1',
      kind: 'CompositeResourceDefinition',
      metadata: { name: 'xdbs.acme.io' },
      spec: {
        group: 'acme.io',
        names: { kind: 'XDb', plural: 'xdbs' },
        claimNames,
        versions: [{ name: 'v1', served: true, referenceable: true, schema: { openAPIV3Schema: schemaWith(field) } }],
      },
    });
    const fields = ['breaking: spec.size is removed', 'harmless: spec.tier is added'];
    const claimed = await filesOf('c1', 'Configuration', xrd('size', { kind: 'Db', plural: 'dbs' }));
    expect(await changesOf(claimed, await filesOf('c2', 'Configuration', xrd('tier')))).to.have.members([
      ...fields,
      'breaking: the claim Db is removed',
    ]);
    const input = (field: string, ...versions: string[]) =>
      crd('inputs.acme.io', { versions, schema: schemaWith(field) });
    const old = await filesOf('f1', 'Function', input('size', 'v1', 'v2'));
    expect(await changesOf(old, await filesOf('f2', 'Function', input('tier', 'v1')))).to.have.members([
      ...fields,
      'breaking: version v2 is removed',
    ]);
  });

  it('takes a reference without a registry for wrong usage', async () => {
    const { code, stderr } = await run('db:v1', 'v2');
    expect(code).to.equal(2);
    expect(stderr).to.match(/^error: db:v1 .*\n$/);
  });
});
