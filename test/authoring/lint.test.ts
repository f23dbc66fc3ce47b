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

  function folderOf(org: string, version: string, crds: readonly object[], fields = {}): Promise<string> {
    const head = { apiVersion: 'family.xfam.dev/v1alpha1', kind: 'Family', version, runtime: { none: true } };
    const file = { ...head, package: to(org, '').slice(0, -1), source: { path: 'crds.yaml' }, ...fields };
    const stream = crds.map((it) => JSON.stringify(it)).join('\n---\n');
    return writeFiles(join(registry.dir, org), { 'family.yaml': JSON.stringify(file), 'crds.yaml': stream });
  }

  async function lint(...args: string[]): Promise<[number | null, ...string[]]> {
    const { code, stdout, stderr } = await xfam(['family', 'lint', ...args, '-o', 'json']);
    expect(stdout, stderr).not.to.equal('');
    const { findings } = JSON.parse(stdout) as { findings: { severity: string; rule: string; package: string }[] };
    return [code, ...findings.map((it) => `${it.severity} ${it.rule} ${it.package.replace(/.*-|:.*/g, '')}`)];
  }

  it('passes a valid release, and finds one that was pushed in part', async () => {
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

  it('accepts the breaking changes that the family file names, and reports an acceptance that is of no use', async () => {
    await family(['build', '-f', await folderOf('known', 'v1.0.0', FIRST)]);
    const next = [crd('providerconfigs.x.io'), crd('as.a.x.io', { schema: withSize('integer') }), crd('cs.b.x.io')];
    const withAccepted = (field: string) => {
      const accept = [
        { crd: 'bs.*', reason: 'Never worked.' },
        { crd: 'as.a.x.io', field, reason: 'Always a number.' },
      ];
      return folderOf('known', 'v1.1.0', next, { accept });
    };
    expect(await lint('-f', await withAccepted('siz'))).to.eql([
      1,
      'error breaking-change a',
      'warning unused-acceptance a',
    ]);
    const { findings, accepted } = await family(['lint', '-f', await withAccepted('size'), '--strict']);
    expect(findings).to.deep.equal([]);
    expect(accepted.map(({ reason }: { reason: string }) => reason)).to.eql(['Never worked.', 'Always a number.']);
  });

  it('checks one package with no family, and its conversion webhook', async () => {
    const lossy = crd('as.x.io', { versions: ['v1', 'v2'], schema: withSize('string') });
    Object.assign(lossy.spec.versions[1] ?? {}, { schema: { openAPIV3Schema: withSize('integer') } });
    const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: 'one' } };
    const folder = await writeFiles(join(registry.dir, 'one'), {
      'crossplane.yaml': JSON.stringify({ ...meta, spec: { capabilities: ['safe-strat', 'our-own'] } }),
      'as.yaml': JSON.stringify(lossy),
    });
    const at = (version: string) => `${registry.host}/lone/provider-one:${version}`;
    const refused = await xfam(['family', 'build', '-f', folder, '--to', at('v1.0.0'), '--no-runtime']);
    expect(refused)
      .to.include({ code: 1 })
      .and.property('stderr')
      .to.include('would lose fields')
      .and.include('--conversion-webhook');
    await family(['build', '-f', folder, '--to', at('v1.0.0'), '--no-runtime', '--conversion-webhook']);
    expect(await lint(at('v1.0.0'))).to.deep.equal([0, 'warning misspelt-capability one']);
    expect(await lint('-f', folder, '--to', at('v1.1.0'))).to.deep.equal([
      1,
      'error missing-conversion one',
      'warning misspelt-capability one',
      'error breaking-change one',
    ]);
  });

  it('fails under --strict when it cannot read the previous release, unless told that there is none', async () => {
    const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: 'one' } };
    const folder = await writeFiles(join(registry.dir, 'unreachable'), { 'crossplane.yaml': JSON.stringify(meta) });
    const args = ['-f', folder, '--to', '127.0.0.1:1/lone/provider-one:v1.0.0'];
    expect(await lint(...args)).to.deep.equal([0, 'warning not-compared one']);
    expect(await lint(...args, '--strict')).to.deep.equal([1, 'warning not-compared one']);
    expect(await lint(...args, '--strict', '--previous', 'none')).to.deep.equal([0]);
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
