import { join } from 'node:path';
import { expect } from 'chai';
import { xfam } from '../support/commands.ts';
import { pushImage } from '../support/images.ts';
import { crd } from '../support/packages.ts';
import { crane, family, refusal, startRegistry, writeFiles, type Registry } from './support.ts';

describe('xfam family lint', () => {
  let registry: Registry;
  before(async () => (registry = await startRegistry()));
  after(() => registry.stop());

  const to = (org: string, version: string) => `${registry.host}/${org}/provider-x-{service}:${version}`;
  const withSize = (type: string) => ({ type: 'object', properties: { size: { type } } });
  const FIRST = [crd('providerconfigs.x.io'), crd('as.a.x.io', { schema: withSize('string') }), crd('bs.b.x.io')];

  function folderOf(org: string, version: string, crds: readonly object[]): Promise<string> {
    const head = { apiVersion: 'family.xfam.dev/v1alpha1', kind: 'Family', version, runtime: { none: true } };
    const file = { ...head, package: to(org, '').slice(0, -1), source: { path: 'crds.yaml' } };
    const stream = crds.map((it) => JSON.stringify(it)).join('\n---\n');
    return writeFiles(join(registry.dir, org), { 'family.yaml': JSON.stringify(file), 'crds.yaml': stream });
  }

  async function lint(...args: string[]): Promise<[number | null, ...string[]]> {
    const { code, stdout, stderr } = await xfam(['family', 'lint', ...args, '-o', 'json']);
    expect(stdout, stderr).not.to.equal('');
    const { findings } = JSON.parse(stdout) as { findings: { severity: string; rule: string; package: string }[] };
    return [code, ...findings.map((it) => `${it.severity} ${it.rule} ${it.package.replace(/.*-|:.*/g, '')}`)];
  }

  it('passes a sound release, and finds one that was pushed in part', async () => {
    const folder = await folderOf('part', 'v1.0.0', FIRST);
    await family(['build', '-f', folder]);
    expect(await lint(to('part', 'v1.0.0'))).to.deep.equal([0]);
    expect(await lint(to('part', 'v1.0.0'), '--services', 'a', '--max-crds', '0', '--strict')).to.include(1);

    await family(['split', folder, '--to', to('part', 'v1.1.0'), '--no-runtime', '--exclude', 'b']);
    expect(await lint(to('part', 'v1.1.0'))).to.deep.equal([1, 'error partial-release b']);
    expect(await lint('-f', folder, '--tag', 'v1.1.0')).to.deep.equal([1, 'error partial-release b']);
    await crane('delete', `${registry.host}/part/provider-family-x:v1.1.0`);
    expect(await lint(to('part', 'v1.1.0'), '--services', 'a')).to.deep.equal([1, 'error partial-release x']);
    expect(await refusal(['lint', to('part', 'v7.0.0'), '--services', 'a'])).to.contain('There is no package');
  });

  it('finds breaking changes before a release is published, and allows them in a major version', async () => {
    await family(['build', '-f', await folderOf('break', 'v1.0.0', FIRST)]);
    const next = [crd('providerconfigs.x.io'), crd('as.a.x.io', { schema: withSize('integer') }), crd('cs.b.x.io')];
    const folder = await folderOf('break', 'v1.1.0', next);
    const report = (await refusal(['lint', '-f', folder])).replace(/\s+/g, ' ');
    expect(report).to.contain('Since v1.0.0, in as.a.x.io size changes').and.contain('bs.b.x.io has been removed');

    const layout = join(registry.dir, 'layout');
    await family(['build', '-f', folder, '--tag', 'v2.0.0', '--layout', layout]);
    expect(await lint('--from', layout)).to.deep.equal([0, 'warning breaking-change a', 'warning breaking-change b']);
    expect(await lint('--from', layout, '--previous', 'none')).to.deep.equal([0]);
  });

  it('judges members that were made by other means', async () => {
    await family(['build', '-f', await folderOf('hand', 'v1.0.0', FIRST)]);
    const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: 'c' } };
    const [stray, broken] = [`${registry.host}/other/x-c:v1.0.0`, `${registry.host}/hand/provider-x-d:v1.0.0`];
    await pushImage(stray, [meta, crd('bs.b.x.io')]);
    await pushImage(broken, [meta, 'not: [yaml']);
    expect(await lint(to('hand', 'v1.0.0'), stray)).to.have.members([
      1,
      'error duplicate-crd c',
      'error missing-label c',
      'error missing-dependency c',
      'error different-organisations c',
      'error invalid-package d',
    ]);
  });
});
