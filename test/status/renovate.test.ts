// The Renovate preset. Renovate is large and needs a newer Node, so the test that runs it is skipped unless
// XFAM_TEST_RENOVATE names its executable.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { ProviderFamily } from '../../apis/family.ts';
import { satisfies } from '../../pkg/model/solver/constraint.ts';
import { toYamlStream } from '../../pkg/util/yaml/emit.ts';

const RENOVATE = process.env['XFAM_TEST_RENOVATE'];
const preset = JSON.parse(await readFile(new URL('../../examples/renovate/xfam.json', import.meta.url), 'utf8'));
const [query] = preset.customManagers[0].matchStrings;

/** By spec.version: the part that Renovate replaces, and what it writes there for the releases v1.1.0 and v2.0.0. */
const UPDATES = {
  'v1.0.0': ['v1.0.0', 'v1.1.0', 'v2.0.0'],
  '^v1.0.0': ['v1.0.0', 'v1.1.0', 'v2.0.0'],
  '>=v1.0.0': ['v1.0.0', 'v1.1.0', 'v2.0.0'],
  '~v1.0': ['v1.0', '1.1', '2.0'],
};
const COMPOUND = '>=v1.0.0, <v2.0.0';

describe('the Renovate preset', () => {
  it('reads only fields that a ProviderFamily must have', () => {
    const fields = [...query.matchAll(/spec\.(\w+)/g)].map(([, field]) => field);
    expect(fields).to.have.members(['package', 'services', 'version']);
    for (const field of fields)
      expect(ProviderFamily.shape.spec.shape[field].safeParse(undefined).success).to.equal(false);
  });

  it('updates the part of spec.version that moves a family off its version', () => {
    const pattern = new RegExp(/spec\.version, \/(.*)\/\)/.exec(query)[1]);
    for (const [version, [part, minor]] of Object.entries(UPDATES)) {
      expect(pattern.exec(version)[2]).to.equal(part);
      const updated = version.replace(part, minor);
      expect([satisfies('v1.0.0', updated), satisfies('v1.1.0', updated)], updated).to.eql([false, true]);
    }
    expect(pattern.test(COMPOUND)).to.equal(false);
  });

  (RENOVATE ? it : it.skip)('makes Renovate find each family and its updates', async () => {
    // Renovate needs only the list of tags.
    const server = createServer(({ url }, response) => {
      response.writeHead(url === '/v2/' || url.startsWith('/v2/acme/s3/tags/list') ? 200 : 404, {
        'content-type': 'application/json',
      });
      response.end(JSON.stringify({ tags: ['v1.0.0', 'v1.1.0', 'v2.0.0', 'v2', 'latest'] }));
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const [registry, folder] = [`127.0.0.1:${server.address().port}`, await mkdtemp(join(tmpdir(), 'xfam-renovate-'))];
    try {
      const families = [...Object.keys(UPDATES), COMPOUND].map((version) => ({
        spec: { services: ['s3', 'ec2'], version, package: `${registry}/acme/{service}` },
        metadata: { name: version },
        kind: 'ProviderFamily',
        apiVersion: 'xfam.dev/v1alpha1',
      }));
      const other = { apiVersion: 'example.org/v1', kind: 'Database', spec: { version: 'v1.0.0' } };
      await writeFile(join(folder, 'several.yaml'), toYamlStream([other, ...families.slice(1)]));
      await writeFile(join(folder, 'one.yml'), toYamlStream(families.slice(0, 1)));
      const hostRules = [{ matchHost: '127.0.0.1', insecureRegistry: true }];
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
      const updates = found.map((dep) => [
        dep.depName,
        [dep.currentValue, ...dep.updates.map(({ newValue }) => newValue)],
      ]);
      expect(Object.fromEntries(updates)).to.eql(UPDATES);
    } finally {
      server.close();
      await rm(folder, { recursive: true });
    }
  });
});
