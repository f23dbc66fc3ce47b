// The Renovate preset. Renovate is large and needs a newer Node, so the test that runs it is skipped unless
// XFAM_TEST_RENOVATE names its executable.
import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { ProviderFamily } from '../../apis/family.ts';
import { satisfies } from '../../pkg/model/solver/constraint.ts';
import { toYamlStream } from '../../pkg/util/yaml/emit.ts';
import { packagesIn } from '../support/packages.ts';
import { startTestSandbox } from '../support/sandbox.ts';

const RENOVATE = process.env['XFAM_TEST_RENOVATE'];
const preset = JSON.parse(await readFile(new URL('../../examples/renovate/xfam.json', import.meta.url), 'utf8'));

/** By spec.version: what Renovate writes for the releases v1.1.0 and v2.0.0. */
const UPDATES = { 'v1.0.0': ['v1.1.0', 'v2.0.0'], '^v1.0.0': ['^1.1.0', '^2.0.0'], '~v1.0': ['~1.1.0', '~2.0.0'] };

describe('the Renovate preset', () => {
  it('reads only fields that a ProviderFamily must have', () => {
    const fields = [...preset.customManagers[0].matchStrings[0].matchAll(/spec\.(\w+)/g)].map(([, field]) => field);
    expect(fields).to.have.members(['package', 'services', 'version']);
    for (const field of fields)
      expect(ProviderFamily.shape.spec.shape[field].safeParse(undefined).success).to.equal(false);
  });

  it('leads to constraints that move a family off its version', () => {
    for (const [minor] of Object.values(UPDATES))
      expect([satisfies('v1.0.0', minor), satisfies('v1.1.0', minor)], minor).to.eql([false, true]);
  });

  (RENOVATE ? it : it.skip)('makes Renovate find each family and its updates', async () => {
    const [box, folder] = [await startTestSandbox(), await mkdtemp(join(tmpdir(), 'xfam-renovate-'))];
    try {
      for (const tag of ['v1.0.0', 'v1.1.0', 'v2.0.0']) await packagesIn(box).publishFamily(tag, 's3');
      const families = Object.keys(UPDATES).map((version, at) => ({
        spec: { services: ['s3', 'ec2'], version, package: `${box.registry}/acme/{service}` },
        metadata: { name: `family-${at}` },
        kind: 'ProviderFamily',
        apiVersion: 'xfam.dev/v1alpha1',
      }));
      const other = { apiVersion: 'example.org/v1', kind: 'Database', spec: { version: 'v1.0.0' } };
      await writeFile(join(folder, 'several.yaml'), toYamlStream([other, ...families.slice(1)]));
      await writeFile(join(folder, 'one.yml'), toYamlStream(families.slice(0, 1)));
      const hostRules = [
        { matchHost: `http://${box.registry}`, insecureRegistry: true },
        { matchHost: box.registry, insecureRegistry: true },
      ];
      await writeFile(
        join(folder, 'renovate.json'),
        JSON.stringify({ ...preset, enabledManagers: ['custom.jsonata'], hostRules }),
      );

      const report = join(folder, 'report.out');
      const flags = ['--platform=local', '--dry-run=lookup', '--report-type=file', `--report-path=${report}`];
      await promisify(execFile)(RENOVATE, [...flags, `--base-dir=${join(folder, '.work')}`], { cwd: folder });
      const { packageFiles } = JSON.parse(await readFile(report, 'utf8')).repositories.local;
      const found = Object.values(packageFiles)
        .flat()
        .flatMap(({ deps }) => deps);
      const updates = found.map((dep) => [dep.currentValue, dep.updates.map(({ newValue }) => newValue)]);
      expect(Object.fromEntries(updates)).to.eql(UPDATES);
      expect(found.map(({ packageName }) => packageName)).to.eql(families.map(() => `${box.registry}/acme/s3`));
    } finally {
      await Promise.all([box.stop(), rm(folder, { recursive: true })]);
    }
  });
});
